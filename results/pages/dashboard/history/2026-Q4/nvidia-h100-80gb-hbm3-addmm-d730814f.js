receive("history/2026-Q4/nvidia-h100-80gb-hbm3-addmm-d730814f.js", [
{"id":"9Qn-KrrB","config":"fp16_512x512x512","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"dtype\": \"fp16\", \"k\": 512, \"m\": 512, \"n\": 512}","float16[512, 512], float16[512, 512], float16[512, 512]"]},
{"id":"TlLvbkKU","config":"fp16_1024x1024x1024","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"dtype\": \"fp16\", \"k\": 1024, \"m\": 1024, \"n\": 1024}","float16[1024, 1024], float16[1024, 1024], float16[1024, 1024]"]},
{"id":"lgGGn0Qi","config":"fp16_2048x2048x2048","mode":"fwd","impl":"triton","baseline":"torch-native","unit":"\u00b5s","method":["cupti","cold","burst",1,"{\"dtype\": \"fp16\", \"k\": 2048, \"m\": 2048, \"n\": 2048}","float16[2048, 2048], float16[2048, 2048], float16[2048, 2048]"]},
["20261226T090922Z-810c54",["9Qn-KrrB",3.488,5.888,1.6812,1.6641,1.6984],["TlLvbkKU",6.944,9.344,1.3514,1.3414,1.3614],["lgGGn0Qi",28.799,32.287,1.1212,1.1159,1.1265]],
]);
