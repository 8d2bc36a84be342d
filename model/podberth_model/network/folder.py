"""A model folder: the TorchScript module, the same weights as safetensors, and a manifest."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, ValidationError

from podberth_model.compiled import Singles
from podberth_model.errors import ModelError
from podberth_model.files import write_atomically
from podberth_model.network.schema import Schema, ShortlistVersion
from podberth_model.network.weights import Weights

FORMAT_VERSION = 1
FEATURE_SCHEMA_VERSION = 2  # A manifest of version 1 lists no features.
DEFAULT_MODEL = "pack"
SHIPPED = Path(__file__).parents[1] / "shipped"
MANIFEST, MODULE, WEIGHTS = "manifest.json", "model.pt", "weights.safetensors"
MAX_FILE_BYTES = 16 * 2**20


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    kind: str
    feature_schema_version: int = FEATURE_SCHEMA_VERSION
    features: Annotated[tuple[str, ...], Field(min_length=1)]  # the network's inputs, in order
    objective: str
    hidden: Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=16)]
    shortlist_size: Annotated[int, Field(ge=1, le=100_000)]
    shortlist_version: ShortlistVersion
    in_money: bool = False  # A value of 1 is the price of a typical node.
    training: dict[str, Any] = {}  # the command, the seed and the settings
    evaluation: dict[str, Any] = {}
    checksums: dict[str, str] = {}


@dataclass(frozen=True)
class Model:
    folder: Path
    manifest: Manifest
    weights: Weights

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def digest(self) -> str:
        """A short identity that changes with the weights."""
        return self.manifest.checksums[WEIGHTS][:12]

    def weights_for(self, names: Sequence[str]) -> Weights:
        """Return the weights for rows of these features, which include the model's own."""
        return self.weights.rearranged(self.manifest.features, names)

    def network(self, names: Sequence[str] | None = None) -> Callable[[Singles], Singles]:
        """Return the network in NumPy, for rows of these features or else of the model's own."""
        return self.weights_for(names or self.manifest.features).network()

    def scripted(self) -> Callable[[Singles], Singles]:
        """Return it as TorchScript, from the weights. The folder's module is a program, and never runs."""
        from podberth_model.network.torchscript import ScriptedNetwork  # Only the extender has torch.

        return ScriptedNetwork(self.weights)


def shipped_names(*schemas: Schema[Any]) -> list[str]:
    """Return the names of the shipped models of these kinds, or else of all."""
    kinds, manifests = {schema.kind for schema in schemas}, sorted(SHIPPED.glob(f"*/{MANIFEST}"))
    return [path.parent.name for path in manifests if not kinds or json.loads(_read(path))["kind"] in kinds]


def locate(name_or_dir: str | Path) -> Path:
    """Return the folder of a shipped model's name, or else the path itself."""
    return SHIPPED / name_or_dir if name_or_dir in shipped_names() else Path(name_or_dir)


def load_model(name_or_dir: str | Path, *schemas: Schema[Any]) -> Model:
    """Read and check a model folder of one of these kinds, or raise ModelError."""
    folder = locate(name_or_dir)
    if not folder.is_dir():
        offered = f", nor a shipped model ({', '.join(names)})" if (names := shipped_names(*schemas)) else ""
        raise ModelError(f"{name_or_dir}: not a model folder{offered}")
    manifest = _read_manifest(folder / MANIFEST, schemas)
    contents = {name: _read(folder / name) for name in (MODULE, WEIGHTS)}
    for name, content in contents.items():
        if hashlib.sha256(content).hexdigest() != manifest.checksums.get(name):
            raise ModelError(f"{folder / name}: corrupt; its checksum is not the one in {MANIFEST}")
    try:
        weights = Weights.from_tensors(
            len(manifest.features), manifest.hidden, safetensors.numpy.load(contents[WEIGHTS])
        )
    except (ValueError, KeyError, TypeError, safetensors.SafetensorError) as error:
        raise ModelError(f"{folder / WEIGHTS}: {error}") from error
    if not np.isfinite(weights.vector).all():
        raise ModelError(f"{folder / WEIGHTS}: holds NaN or infinite weights")
    return Model(folder.absolute(), manifest, weights)


def save_model(folder: Path, weights: Weights, manifest: Manifest) -> None:
    """Write a model folder. The manifest goes last, so that a reader can tell a half-written one."""
    from podberth_model.network.torchscript import script

    contents = {MODULE: script(weights), WEIGHTS: safetensors.numpy.save(weights.tensors())}
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    current = {"checksums": checksums, "feature_schema_version": FEATURE_SCHEMA_VERSION}
    text = manifest.model_copy(update=current).model_dump_json(indent=2) + "\n"
    for name, content in (contents | {MANIFEST: text.encode()}).items():
        write_atomically(folder / name, content)


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}") from error
    if len(content) > MAX_FILE_BYTES:
        raise ModelError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return content


def _read_manifest(path: Path, schemas: Sequence[Schema[Any]]) -> Manifest:
    try:
        fields = json.loads(_read(path))
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(fields, dict):
        raise ModelError(f"{path}: not a JSON object")
    schema = next((schema for schema in schemas if schema.kind == fields.get("kind")), schemas[0])
    if fields.get("feature_schema_version") == 1:
        listed = [feature.name for feature in schema.version_1]
        fields |= {"feature_schema_version": FEATURE_SCHEMA_VERSION, "features": listed}
    # Versions come first: a newer manifest may have other fields.
    expected = {
        "format_version": FORMAT_VERSION,
        "kind": schema.kind,
        "feature_schema_version": FEATURE_SCHEMA_VERSION,
    }
    for name, wanted in expected.items():
        found = fields.get(name)
        if found != wanted:
            raise ModelError(f"{path}: incompatible; {name} is {found!r:.40}, and {wanted!r} is needed here")
    try:
        manifest = Manifest.model_validate({"shortlist_version": ShortlistVersion.PLAIN} | fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise ModelError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    if unknown := [name for name in manifest.features if name not in schema.features]:
        raise ModelError(
            f"{path}: reads the feature {unknown[0]!r:.80}, which this version of Podberth lacks"
        )
    if len(set(manifest.features)) < len(manifest.features):
        raise ModelError(f"{path}: lists a feature twice")
    if "shortlist_version" not in fields:  # The first releases did not state it.
        manifest.shortlist_version = schema.implied_shortlist(manifest.features)
    return manifest
