"""Loading a model from a file, told by its content, without letting a damaged one reach `predict`."""

import io
import re
import zipfile
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from rulewood.errors import Keyword, RulewoodError, UnreadableModelError, is_out_of_memory
from rulewood.models.builder import check_size, reachable_nodes
from rulewood.models.bundles import model_in, predicts
from rulewood.models.mlflow_folders import file_in_folder
from rulewood.models.openmp import needing_openmp
from rulewood.models.preprocessing import final_estimator
from rulewood.models.preprocessing.steps import parts_of
from rulewood.models.reader import damaged
from rulewood.models.readers import can_read, reader_for, unreadable
from rulewood.models.readers.catboost_files import load_catboost
from rulewood.models.readers.lightgbm import ModelText
from rulewood.models.sklearn_versions import (
    check_meaning,
    noting_versions,
    stated_versions,
    try_out,
    version_advice,
)
from rulewood.models.skops_files import load_skops

MAX_MODEL_BYTES = 4 << 30

_HOW_TO_SAVE = (
    "Save it with model.booster_.save_model('model.txt') for LightGBM, model.save_model('model.json') "
    "for XGBoost or CatBoost, or skops.io.dump(model, 'model.skops') for scikit-learn"
)
# A pickle, and joblib's zlib, gzip, bz2, xz, lzma and lz4 around one.
_PICKLE_STARTS = (
    *(b"\x80", b"ccopy_reg", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda"),
    *(b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x5d\x00", b"\x04\x22\x4d\x18"),
)
# 136 bytes of parameters, then the names of the objective and the booster, each after its length.
_OLD_XGBOOST = re.compile(rb"(binf)?.{136}.\0{7}[\w:-]+.\0{7}(gbtree|dart|gblinear)", re.DOTALL)


def load_model_file(path: str | PathLike[str], *, allow_pickle: bool = False) -> Any:
    """The model in a LightGBM, XGBoost, CatBoost or skops file; in a pickle only if allowed.

    `path` may be an MLflow model folder. A file that holds the models of several folds gives a list.
    """
    try:
        if Path(path).is_dir():
            path = Path(path, file_in_folder(Path(path)))
        _check_bytes(Path(path).stat().st_size)
        content = Path(path).read_bytes()
    except OSError as error:
        raise RulewoodError(
            f"Cannot read the model file {str(path)!r}: {error.strerror}. Check the path."
        ) from None
    name = Path(path).name
    versions: set[str] = set()
    try:
        with needing_openmp(), noting_versions() as versions:
            model = model_in(_load(content, allow_pickle))
        if not (isinstance(model, list) or predicts(model) or callable(model)):
            raise unreadable(final_estimator(model))
        check_meaning(model)
        _check_models_inside(model)
        if versions:
            try_out(model)
    except RulewoodError as error:
        raise RulewoodError(f"Cannot load {name!r}. ", *error.parts) from None
    except Exception as error:  # Each library has its own errors, and a pickle can raise any.
        raise _load_error(name, error, versions or stated_versions(content)) from error
    return model


def _load_error(name: str, error: Exception, versions: set[str]) -> RulewoodError:
    """Say why a file failed to load. `versions` are those of another scikit-learn that saved it."""
    if is_out_of_memory(error):
        return RulewoodError(
            f"Loading {name!r} ran out of memory. It is damaged, or too large for this machine. "
            "Save it again, or fit a smaller model."
        )
    cause = str(error).partition("\n")[0][:300]
    advice = f"It is damaged, or from another version of its library. {_HOW_TO_SAVE}."
    # Older scikit-learn pickles name a private module of its own, `_loss`, as if it stood alone.
    if isinstance(error, ModuleNotFoundError) and not str(error.name).startswith(("_", "sklearn")):
        advice = f"Install {error.name} beside Rulewood, in the version that saved the model."
    elif versions:
        advice = version_advice(versions)
    return RulewoodError(f"Cannot load {name!r} ({type(error).__name__}: {cause}). {advice}")


def _check_bytes(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise RulewoodError(
            f"The model file holds {size:,} bytes, and the limit is {MAX_MODEL_BYTES >> 30} GiB. "
            "Fit fewer or smaller trees."
        )


def _load(content: bytes, allow_pickle: bool) -> Any:
    if re.match(rb"(\xef\xbb\xbf)?tree\r?\n", content):
        return _load_lightgbm(content.decode("utf-8-sig").replace("\r\n", "\n"))
    if re.match(rb"\{[LlIiU]", content):
        # XGBoost reads past the end of a cut UBJ file. A whole one closes with its version.
        if not (content.endswith(b"}") and b"version[" in content[-64:]):
            raise damaged("the file is cut short")
        return _load_xgboost(content)
    if re.match(rb"(\xef\xbb\xbf)?\s*\{", content):
        content = content.decode("utf-8-sig").strip().encode()
        keys = from_json(content)
        if "learner" in keys:
            return _load_xgboost(content)
        if "features_info" in keys:
            return load_catboost(content)
        if "tree_info" in keys:
            raise RulewoodError(
                "It is the JSON of LightGBM's dump_model, which LightGBM itself cannot load. Save the model "
                "with booster.save_model('model.txt'), where booster is model.booster_ or the Booster."
            )
    if _OLD_XGBOOST.match(content):
        raise RulewoodError(
            "It is in XGBoost's old binary format, which XGBoost 3.1 dropped. With xgboost==3.0.5 or the "
            "version that saved it, run xgboost.Booster(model_file=path).save_model('model.json')."
        )
    if content.startswith(b"CBM1"):
        return load_catboost(content)
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_bytes(sum(member.file_size for member in archive.infolist()))
        return load_skops(content)
    if content.startswith(_PICKLE_STARTS):
        if not allow_pickle:
            raise RulewoodError(
                f"It looks like a pickle, which can run any code when loaded. {_HOW_TO_SAVE}. If you trust "
                "the file, pass ",
                Keyword("allow_pickle"),
                ".",
            )
        import joblib

        return joblib.load(io.BytesIO(content))
    raise RulewoodError(f"It is not a LightGBM, XGBoost, CatBoost or skops model file. {_HOW_TO_SAVE}.")


def _load_lightgbm(text: str) -> Any:
    # The category labels come last, so a file that is cut after its trees would load, and be misread.
    if not re.search(r"\nend of parameters\s*(\npandas_categorical:.+\s*)?\Z", text):
        raise damaged("the file is cut short")
    classes = re.search(r"\nnum_class=(\d+)", text)
    check_size(classes=int(classes[1]) if classes else 0, trees=text.count("\nTree="))
    parsed = ModelText(text)
    reachable_nodes(parsed.trees, parsed.n_features)

    import lightgbm

    # Given the sizes, LightGBM parses trees in threads, where an error aborts the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text, count=1))


def _load_xgboost(content: bytes) -> Any:
    import xgboost

    return xgboost.Booster(model_file=bytearray(content))


def _check_models_inside(model: Any) -> None:
    """Check the trees of every model that a library could walk, such as a wrapper's or a pipeline step's."""
    checked: set[int] = set()
    for part in parts_of(model):
        # The trees of a scikit-learn ensemble that cannot be read come up one by one.
        if can_read(part) and id(part) not in checked:
            with suppress(UnreadableModelError):
                reader = reader_for(part)
                reachable_nodes(reader.trees, reader.n_features)
                checked.update(map(id, parts_of(getattr(part, "estimators_", None))))
