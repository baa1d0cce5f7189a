receive("history/2026-Q4/nvidia-h100-80gb-hbm3-chain-64be11f5.js", [
{"id":"-gYDKD91","config":"fp32_n1024","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"n\": 1024}","float32[1024], float32[1024], float32[1024]"]},
{"id":"AnT3VFpl","config":"fp32_n33554432","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"n\": 33554432}","float32[33554432], float32[33554432], float32[33554432]"]},
{"id":"Vggo5gdz","config":"fp32_n4096","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"n\": 4096}","float32[4096], float32[4096], float32[4096]"]},
{"id":"YL4wkjZc","config":"fp32_n16384","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"n\": 16384}","float32[16384], float32[16384], float32[16384]"]},
["20261226T090922Z-810c54",["-gYDKD91",1.343,2.656,1.9564,1.9185,1.995],["Vggo5gdz",1.345,2.688,1.9332,1.8949,1.9723],["YL4wkjZc",1.504,2.783,1.868,1.8346,1.9021],["AnT3VFpl",167.13,254.53,1.5243,1.5179,1.5307]],
]);
