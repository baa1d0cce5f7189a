"""The releases of Triton that the fast paths are tested with. This file needs neither torch nor Triton."""

# Gluon and the launcher's insides change between releases, so they are used only where they are tested.
TESTED = ("3.6", "3.7", "3.8", "3.9")
GLUON_ARCH = 90


def is_tested(triton_version: str) -> bool:
    return ".".join(triton_version.split(".")[:2]) in TESTED


def why_portable(arch: int, triton_version: str) -> str | None:
    """Why the portable kernels stand in for the Gluon ones, or None where they do not. 90 means sm_90."""
    if arch != GLUON_ARCH:
        return f"the Gluon kernels are written for sm_{GLUON_ARCH}, and this card is sm_{arch}"
    if not is_tested(triton_version):
        return f"the Gluon kernels need Triton {TESTED[0]} to {TESTED[-1]}, and this is {triton_version}"
    return None
