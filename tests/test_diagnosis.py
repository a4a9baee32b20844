"""Messages that users have reported, and other wordings of the same faults."""

import pytest

from dlmarks.diagnosis import FAULTS, diagnose
from dlmarks.processes import Output

MESSAGES = {
    "host-glibc": [
        "version `GLIBC_2.34' not found (required by /.singularity.d/libs/libGLdispatch.so.0)",
        "libstdc++.so.6: version `GLIBCXX_3.4.32' not found",
    ],
    "fakeroot-command": ["fakeroot: error while starting the `faked' daemon."],
    "nvccli-setuid": ["FATAL: nvidia-container-cli not allowed in setuid mode"],
    "no-subuid": [
        "could not use fakeroot: could not open /etc/subuid",
        "potentially insufficient UIDs or GIDs available in user namespace",
    ],
    "disk-full": [
        "write /tmp/rootfs-1: no space left on device",
        "[Errno 122] Disk quota exceeded",
    ],
    "no-toolkit": ['could not select device driver "" with capabilities: [[gpu]]'],
    "no-cdi": ["setting up CDI devices: unresolvable CDI devices nvidia.com/gpu=all"],
    "stale-cdi": [
        "crun: cannot stat `/usr/lib64/libEGL_nvidia.so.570.144`: No such file or directory",
        'failed to stat CDI host device "/dev/nvidia-uvm": no such file or directory',
    ],
    "foreign-torchvision": ["RuntimeError: operator torchvision::nms does not exist"],
    "shared-memory": [
        "NCCL WARN Error while creating shared memory segment: No space left on device"
    ],
    "unknown-user": ["KeyError: 'getpwuid(): uid not found: 1042'"],
    "no-compiler": ["RuntimeError: Failed to find C compiler. Please specify via CC"],
    "no-device": ["RuntimeError: No CUDA GPUs are available", "cuInit gave CUDA_ERROR_NO_DEVICE"],
    "mig-id": ["ValueError: invalid literal for int() with base 10: 'MIG-1d0b'"],
    "no-kernel": [
        "cudaErrorNoKernelImageForDevice",
        "CUDA error: no kernel image is available for execution on the device",
        "CUDA_ERROR_NO_BINARY_FOR_GPU",
    ],
    "cudnn": ["CUDNN_STATUS_EXECUTION_FAILED_CUDART", "CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH"],
    "triton": ["Found Tesla P100 which is too old to be supported by the triton GPU compiler"],
    "ptx": ["failed with 'CUDA_ERROR_INVALID_PTX'", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"],
    "missing-library": [
        "Could not load dynamic library 'libcudart.so.10.1'",
        "Skipping registering GPU devices...",
    ],
    "no-driver-library": [
        "libcuda.so.1: cannot open shared object file",
        "Could not load dynamic library 'libcuda.so.1'; dlerror: libcuda.so.1: cannot open",
    ],
    "cpu-build": ["a CUDA-enabled jaxlib is not installed. Falling back to cpu."],
    "gpu-lost": ["NVRM: Xid (PCI:0000:01:00): 79, GPU has fallen off the bus", "GPU is lost"],
    "memory-errors": ["CUDA error: uncorrectable ECC error encountered"],
    "driver-mismatch": [
        "Failed to initialize NVML: Driver/library version mismatch",
        "Error 804: forward compatibility was attempted on non supported HW",
    ],
    "driver-not-loaded": ["the NVIDIA driver reports: Driver Not Loaded"],
    "fabric-manager": ["Error 802: system not yet initialized"],
    "old-driver": ["CUDA driver version is insufficient for CUDA runtime version"],
    "gpu-busy": ["CUDA-capable device(s) is/are busy or unavailable"],
    "mixed-cudnn": [
        "Could not load library libcudnn_cnn_train.so.8. Error: "
        "/usr/lib/x86_64-linux-gnu/libcudnn_cnn_train.so.8: undefined symbol: "
        "_ZTIN10cask_cudnn14BaseKernelInfoE, version libcudnn_cnn_infer.so.8\n"
        "RuntimeError: GET was unable to find an engine to execute this computation"
    ],
    "old-nvjitlink": [
        "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4, version "
        "libnvJitLink.so.12"
    ],
    "cudnn-version": [
        "Loaded runtime CuDNN library: 8.7.0 but source was compiled with: 8.9.4.",
        "RuntimeError: cuDNN version incompatibility: PyTorch was compiled  against (8, 3, 2) "
        "but found runtime version (8, 0, 3).",
    ],
    "cudnn-start": ["Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR"],
    "no-libdevice": ["INTERNAL: libdevice not found at ./libdevice.10.bc"],
    "image-needs-driver": [
        "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8, please "
        "update your driver to a newer version, or use an earlier cuda container"
    ],
    "container-lost-gpu": ["Failed to initialize NVML: Unknown Error"],
    "no-uvm": [
        "RuntimeError: CUDA unknown error - this may be due to an incorrectly set up environment",
        "failed call to cuInit: CUDA_ERROR_UNKNOWN",
    ],
    "cpu-instructions": [
        "The TensorFlow library was compiled to use AVX instructions, but these aren't "
        "available on your machine.",
        "RuntimeError: This version of jaxlib was built using AVX instructions, which your CPU "
        "and/or operating system do not support.",
    ],
    "thread-limit": [
        "OpenBLAS blas_thread_init: pthread_create failed for thread 42 of 48: Resource "
        "temporarily unavailable\n"
        "OpenBLAS blas_thread_init: RLIMIT_NPROC 50 current, 514567 max"
    ],
    "old-seccomp": [
        "OpenBLAS blas_thread_init: pthread_create failed for thread 1 of 48: Operation not "
        "permitted"
    ],
    "no-nvrtc": [
        "Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open shared"
        " object file: No such file or directory"
    ],
    "no-algorithm": [
        "RuntimeError: FIND was unable to find an engine to execute this computation",
        "RuntimeError: Unable to find a valid cuDNN algorithm to run convolution",
    ],
}


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_wording_leads_to_its_fault(fault):
    for message in MESSAGES[fault.name]:
        assert diagnose(f"noise\n{message}\nnoise") is fault


def test_the_error_counts_before_the_log_and_gpu_chatter_not_on_a_cpu():
    chatter = "Skipping registering GPU devices..."
    assert diagnose("no kernel image is available", chatter).name == "no-kernel"
    assert diagnose("ZeroDivisionError", chatter, on_gpu=False) is None
    assert diagnose("INFO: User not listed in /etc/subuid, trying root-mapped namespace") is None


@pytest.mark.parametrize("cause", ["mixed-cudnn", "cudnn-version", "no-nvrtc"])
def test_a_cause_in_the_log_counts_before_its_symptom_in_the_error(cause):
    error = MESSAGES["no-algorithm"][0]
    assert diagnose(error, MESSAGES[cause][0]).name == cause
    assert "memory" in diagnose(error, "Could not load dynamic library 'libcupti.so'").cause


def test_a_cpus_faults_are_told_from_a_harmless_notice():
    for name in ("cpu-instructions", "thread-limit", "old-seccomp"):
        assert {diagnose(text, on_gpu=False).name for text in MESSAGES[name]} == {name}
    notice = "The TensorFlow library wasn't compiled to use AVX instructions, but these are here"
    assert diagnose(notice) is None


def test_an_engines_failure_is_explained_and_still_quoted(tmp_path):
    output = Output()
    output.write(b"FATAL: could not use fakeroot: could not open /etc/subuid\n")
    error = output.failure("building failed", tmp_path / "log")
    assert "let dlmarks build" in error.fix
    assert error.cause.endswith("could not open /etc/subuid")
