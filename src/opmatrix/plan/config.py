"""The keys of matrix.toml, and what each accepts."""

import re
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Literal, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from opmatrix.plan.names import check_cell_name
from opmatrix.plan.versions import (
    CannVersion,
    cann_in_range,
    is_url,
    package_in_range,
    version_of,
    wheel_name,
)
from opmatrix_cell.records import Mode


def _python(text: str) -> str:
    match = re.fullmatch(r"(?:python)?(3\.(\d+)(?:\.\d+)?)", text)
    if not match or int(match[2]) < 9:
        raise ValueError(f'{text!r} is not a Python that cells support. Write a version from "3.9" on.')
    return match[1]


def _version_or_wheel(text: str) -> str:
    try:
        version = version_of(text.removeprefix("=="))
    except ValueError:
        raise ValueError(
            f'{text!r} is neither one version nor a wheel. Write a version such as "2.7.1", '
            "or the path or URL of a .whl file under its original name."
        ) from None
    return text if wheel_name(text) else str(version)


def _package(text: str) -> str:
    if wheel_name(text) and " @ " not in text:
        return _version_or_wheel(text)
    try:
        name = Requirement(text).name
    except InvalidRequirement:
        raise ValueError(
            f'{text!r} is not a requirement. Write one such as "scipy>=1.11", or a wheel.'
        ) from None
    if name.lower().replace("-", "_") in ("torch", "torch_npu"):
        raise ValueError(f"{name} has a key of its own in the cell. Move it there.")
    return text


def _url(text: str) -> str:
    if not (is_url(text) or text.startswith("file://")):
        raise ValueError("this is not a URL. Start it with https://, or use `wheelhouse` for a folder.")
    return text


def _sha256(text: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", text):
        raise ValueError("this is not a SHA-256. Write the 64 hex digits that `sha256sum` prints.")
    return text.lower()


def _range(contains: Callable[[str, str], bool]) -> AfterValidator:
    def check(text: str) -> str:
        try:
            contains("1.0.0", text)
        except ValueError:
            raise ValueError(
                f'{text!r} is not a version range. Write one such as ">=9.0.0,<9.1.0".'
            ) from None
        return text

    return AfterValidator(check)


def _one_or_more(item: Any) -> BeforeValidator:
    return BeforeValidator(
        lambda value: value if isinstance(value, list) else [value], json_schema_input_type=item | list[item]
    )


def _variable(value: object) -> object:
    return str(value) if type(value) is int else value


def _lower(value: object) -> object:
    return value.lower() if isinstance(value, str) else value


Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Texts = Annotated[list[Text], _one_or_more(str), Field(min_length=1)]
Pythons = Annotated[list[Annotated[str, AfterValidator(_python)]], _one_or_more(str), Field(min_length=1)]
Wheels = Annotated[
    list[Annotated[str, AfterValidator(_version_or_wheel)]], _one_or_more(str), Field(min_length=1)
]
CannText = Annotated[str, AfterValidator(lambda text: str(CannVersion.parse(text)))]
Canns = Annotated[list[CannText], _one_or_more(str), Field(min_length=1)]
Modes = Annotated[list[Annotated[Mode, BeforeValidator(_lower)]], _one_or_more(Mode), Field(min_length=1)]
Variables = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[str, BeforeValidator(_variable, json_schema_input_type=str | int)],
]
Positive = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _accept_dashes(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        spelled: dict[str, str] = {}
        for key in data:
            if (first := spelled.setdefault(key.replace("-", "_"), key)) != key:
                raise ValueError(f"`{first}` and `{key}` are the same key. Keep one.")
        return {name: data[key] for name, key in spelled.items()}


class Defaults(Section):
    """The keys that stand at the top of the file, and that a cell may override."""

    python: Pythons | None = Field(None, description="Python version. Default: the one running opmatrix.")
    device: Annotated[Literal["auto", "npu", "cpu", "cuda"], BeforeValidator(_lower)] = Field(
        "auto", description="Where cases run. auto is npu on an Ascend host, and cpu elsewhere."
    )
    soc: Text | None = Field(None, description="The SoC that the cell must run on, such as Ascend910B1.")
    suites: Texts = Field(["suite"], description='Operator suites, "opinfo", and pytest files or folders.')
    modes: Modes | None = Field(None, description="The modes to run. Default: all that apply.")
    packages: Annotated[list[Annotated[str, AfterValidator(_package)]], _one_or_more(str)] = Field(
        [], description="More requirements or wheels to install."
    )
    env: Variables = Field({}, description="Environment variables. A cell's are added to those at the top.")
    torch_index: Annotated[str, AfterValidator(_url)] | None = Field(
        None, description="A package index to take torch alone from, such as PyTorch's CPU builds."
    )
    wheelhouse: Text | None = Field(None, description="A folder of wheels to install from, with no network.")
    timeout: Positive = Field(300, description="Seconds that one case may take.")
    compile_timeout: Positive = Field(900, description="Seconds that one compilation may take.")
    startup_timeout: Positive = Field(
        300, description="Seconds to import torch, start the device or load a file."
    )
    memory_gb: Positive | None = Field(
        None, description="Memory that one worker may use. Default: half the host's."
    )


class CellEntry(Defaults):
    """One version set, or several where a version is a list."""

    name: Annotated[str, AfterValidator(check_cell_name)] | None = Field(
        None, description="Default: its versions."
    )
    torch: Wheels | None = Field(None, description="A version, or the path or URL of a wheel.")
    torch_npu: Wheels | None = Field(None, description="A version, or the path or URL of a wheel.")
    cann: Canns | None = Field(None, description="A CANN version. Default: the one in the caller's shell.")
    interpreter: Text | None = Field(
        None, description="The python of an existing environment, used unchanged."
    )

    @model_validator(mode="after")
    def _has_a_stack(self) -> Self:
        if not self.interpreter and not self.torch:
            raise ValueError('it names no torch. Add `torch = "2.7.1"`, or an `interpreter` that has one.')
        if self.interpreter and self.packages:
            raise ValueError(
                "an `interpreter` is never changed. Install its `packages` yourself, and drop that key."
            )
        return self


class CannSource(Section):
    """Where one CANN version comes from, if it is not found among the installed ones."""

    path: Text | None = Field(None, description="The folder of an installed CANN.")
    installers: Texts | None = Field(None, description="Its .run files or their URLs, or a folder of them.")
    sha256: dict[Text, Annotated[str, AfterValidator(_sha256)]] = Field(
        {}, description="The SHA-256 that each installer must have, by file name."
    )
    nnal: bool = Field(True, description="Install NNAL too, which holds ATB.")
    triton_ascend: Annotated[str, AfterValidator(_version_or_wheel)] | None = Field(
        None, description="A version, or the path or URL of a wheel. Default: the one paired with this CANN."
    )

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.path and (self.installers or self.sha256):
            raise ValueError(
                "`path` names an installed CANN, so nothing is installed. Drop it, or the installers."
            )
        return self


class Waiver(Section):
    """Accepts known regressions and lost cases. Every condition that is given must hold for the candidate."""

    case: Texts | None = Field(None, description="Case id globs.")
    op: Texts | None = Field(None, description="Operator globs.")
    torch: Annotated[Text, _range(package_in_range)] | None = Field(None, description="A version range.")
    torch_npu: Annotated[Text, _range(package_in_range)] | None = Field(None, description="A version range.")
    cann: Annotated[Text, _range(cann_in_range)] | None = Field(None, description="A version range.")
    soc: Texts | None = Field(None, description="SoC name globs, such as Ascend910B*.")
    reason: Text = Field(description="Why this may ship.")
    link: Text | None = Field(None, description="The bug report.")
    expires: date | None = Field(None, description="The last day on which the waiver applies.")

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not self.case and not self.op:
            raise ValueError('it does not say what to waive. Add `op = "fmod"` or a `case` glob.')
        return self


class Config(Defaults):
    """An opmatrix matrix.toml."""

    baseline: Text | None = Field(
        None, description="[RUN:]CELL, the accepted result. Default: the first cell."
    )
    cell: list[CellEntry] = Field([], description="The version sets, in upgrade order.")
    cann: dict[CannText, CannSource] = Field({}, description="Where each CANN version comes from.")
    cann_roots: Annotated[list[Text], _one_or_more(str)] = Field(
        [], description="More folders in which to look for installed CANN versions."
    )
    accept_cann_licence: bool = Field(
        False, strict=True, description="You accept Huawei's licence, so opmatrix may install CANN."
    )
    cann_prefix: Text | None = Field(None, description="Where to install CANN. Default: in the cache.")
    cann_mirror: Annotated[str, AfterValidator(_url)] | None = Field(
        None, description="Replaces Huawei's download server. It holds a folder `CANN <version>` for each."
    )
    cann_soc: Annotated[Literal["", "910b", "a3", "910", "310p", "950"], BeforeValidator(_lower)] = Field(
        "", description="Which operator package to install. Default: the one for what npu-smi lists."
    )
    waiver: list[Waiver] = []
