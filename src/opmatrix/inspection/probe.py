"""Starts the one process that ever sees the stub libraries."""

import re
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from opmatrix.inspection.facts import Launch, Wheel
from opmatrix.processes import describe_exit, run_tied
from opmatrix.provision.cann.variables import without_cann
from opmatrix.provision.stack import Stack

# torch_npu picks some kernels by CANN's version. This one has them all.
NEWEST_CANN = "99.0.0"
# It looks these up by name when it starts a device. opmatrix_cell.inspection.runtime gives some of them a body.
_RUNTIME = """
    aclInit aclFinalize aclSetCompileopt aclGetCompileopt aclGetCompileoptSize aclGetRecentErrMsg
    aclsysGetCANNVersion aclsysGetVersionStr aclrtGetDeviceCount aclrtSetDevice aclrtGetDevice aclrtResetDevice
    aclrtGetCurrentContext aclrtGetSocName aclrtSetDeviceSatMode aclrtSetOpExecuteTimeOut aclrtSetOpExecuteTimeOutV2
    aclrtCtxSetSysParamOpt aclrtSetSysParamOpt aclrtGetSysParamOpt aclrtGetResInCurrentThread aclrtCreateStream
    aclrtCreateStreamWithConfig aclrtSetStreamFailureMode aclrtSetStreamOverflowSwitch aclrtDestroyStreamForce
    aclrtSynchronizeStream aclrtSynchronizeStreamWithTimeout aclrtSynchronizeDevice aclrtSynchronizeDeviceWithTimeout
    aclrtCreateEventWithFlag aclrtCreateEventExWithFlag aclrtQueryEventStatus aclrtMalloc aclrtMallocAlign32
    aclrtMallocHost aclrtFree aclrtFreeHost aclrtMemcpy aclrtMemcpyAsync aclopCompileAndExecuteV2
"""
_ARGUMENTS = ("Tensor", "Scalar", "IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList")
# It opens these if it can. On an Ascend host it would find the real ones, and through them a real NPU.
_SHADOWED = """
    libascend_hal.so libdcmi.so libruntime.so libnnopbase.so libaclnn_ops_infer.so libaclnn_ops_train.so
    libaclnn_math.so libaclnn_sparse.so libaclnn_fft.so libaclnn_rand.so
"""
# The answer is cached per wheel, so no setting may shape it.
_SETTINGS = re.compile(
    r"ASCEND_|ACL_|ATB_|HCCL_|TORCH_NPU_|PYTORCH_NPU_|INF_NAN_|COMBINED_ENABLE|CPU_AFFINITY_CONF"
)
_FIXED = {
    # The profiler sees a launch only on the calling thread.
    "TASK_QUEUE_ENABLE": "0",
    "PYTORCH_NO_NPU_MEMORY_CACHING": "1",
    # torch_npu refuses to load beside another accelerator.
    "CUDA_VISIBLE_DEVICES": "",
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
}


@dataclass
class Answer:
    wheel: Wheel
    launches: list[Launch] | None
    # Why the dry run has no result.
    failure: str = ""


def probe(
    stack: Stack,
    site_packages: Path,
    cache: Path,
    files: Sequence[str],
    *,
    ops: Collection[str] | None = None,
    kernels: Collection[str] | None = None,
    cann: str = NEWEST_CANN,
) -> Answer:
    """Dry-runs the operators that the files declare. By default all of them, on every kernel that the wheel names."""
    # Slow to import, and a warm run starts no process.
    from opmatrix.inspection.stubs import OPAPI, WORKSPACE, kernel_names, write_stubs

    kernels = kernel_names(site_packages) if kernels is None else kernels
    extra: dict[str, list[str]] = {library: [] for library in _SHADOWED.split()}
    # The real second one links to the first, so torch_npu looks for some functions in either.
    extra |= dict.fromkeys(("libascendcl.so", "libacl_op_compiler.so"), _RUNTIME.split())
    extra[OPAPI] = [f"acl{verb}{kind}" for verb in ("Create", "Destroy") for kind in _ARGUMENTS]
    extra[OPAPI] += [
        "aclGetViewShape",
        *(kernel + suffix for kernel in kernels for suffix in ("", WORKSPACE)),
    ]
    # In the cache, since /tmp may forbid running code.
    with tempfile.TemporaryDirectory(prefix="stubs-", dir=cache / "inspection") as name:
        folder = Path(name)
        write_stubs(site_packages, folder, extra=extra)
        arguments = (str(folder / "answer"), cann, list(files), None if ops is None else sorted(ops))
        command = stack.command("opmatrix_cell.inspection.wheel", *arguments)
        limit = 2 * stack.cell.startup_timeout
        code, output = run_tied(command, _variables(stack.environ, folder), cwd=folder, timeout=limit)
        failure = f"its process {describe_exit(code)}: {_last_words(output)}"
        if not (folder / "answer.json").exists():
            return Answer(Wheel(error=failure), None)
        wheel = msgspec.json.decode((folder / "answer.json").read_bytes(), type=Wheel)
        if code or wheel.error:
            return Answer(wheel, None, failure if code else "")
        return Answer(
            wheel, msgspec.json.Decoder(Launch).decode_lines((folder / "answer.jsonl").read_bytes())
        )


def _last_words(output: str) -> str:
    """What an uncaught C++ exception said, or else the end of the output, without Python's stack dump."""
    thrown = re.search(r"what\(\):\s*(.*)", output)
    return thrown[1] if thrown else " ".join(output.partition("Fatal Python error")[0].split())[-400:]


def _variables(environ: Mapping[str, str], stubs: Path) -> dict[str, str]:
    variables = {name: value for name, value in without_cann(environ).items() if not _SETTINGS.match(name)}
    folders = [str(stubs), variables.get("LD_LIBRARY_PATH", "")]
    return variables | _FIXED | {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
