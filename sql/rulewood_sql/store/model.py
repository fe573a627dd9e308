"""A model in a workspace: its catalog entry, record, rows, batches, ensembles and published sets."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rulewood.arrays import Bools, Floats, Ints
from rulewood.cache import RuleCache, is_ruleset_id
from rulewood.config import Kind
from rulewood.errors import NotFoundError, RulewoodError, listing
from rulewood.frames.features import Feature
from rulewood.notes import with_codes
from rulewood.rules import Columns, Label, RuleSet
from rulewood.rules.text import ColumnWords, name_text
from rulewood.scoring.significance import adjust_p_values
from rulewood_sql.store.book_files import with_names
from rulewood_sql.store.catalog import Batch, Entry, ModelRecord, Trees
from rulewood_sql.store.checksums import is_whole
from rulewood_sql.store.folder import RECORD_FILE, Store
from rulewood_sql.store.rows import ROWS_FILE, RowsFolder, source_frame, write_rows

# A cached answer needs a StoredModel, and must not wait for the code that reads trees.
if TYPE_CHECKING:
    from rulewood.dataset import Dataset
    from rulewood.frames.schema import TableSchema
    from rulewood.models import Scores
    from rulewood.models.ensemble import Ensemble
    from rulewood_sql.sources.outputs import Outputs
    from rulewood_sql.store.new_outputs import NewOutputs

_WEIGHTS_FILE = "weights.npy"
_TELLING_COLUMNS = 3
_MOST_REMEMBERED = 8
# By a model's folder, which never changes.
_new_outputs: dict[Path, NewOutputs] = {}


@dataclass(frozen=True, eq=False)
class Scored:
    """An ensemble that gives splits, with the scores of the model that it stands for."""

    features: tuple[Feature, ...]
    ensemble: Ensemble | None
    """None when every feature is a series. The scores are then NaN."""
    outputs: Outputs


def write_model(
    path: Path,
    record: ModelRecord,
    rows: pa.Table,
    schema: TableSchema,
    trees: Mapping[Trees, Scored],
    weights: Floats | None = None,
) -> None:
    """`rows` is the table `NAME__rows`."""
    from rulewood.models.storage import save_split_source
    from rulewood_sql.store.table_schema import write_schema

    write_rows(path, rows)
    write_schema(path, schema)
    if weights is not None:
        np.save(path / _WEIGHTS_FILE, weights)
    for role, scored in trees.items():
        save_split_source(scored.features, scored.ensemble, path / f"{role}.ensemble")
        scores = {str(position): column for position, column in enumerate(scored.outputs.scores.T)}
        pq.write_table(pa.table(scores), path / f"{role}.scores.parquet", use_dictionary=False)
        if scored.outputs.decided is not None:
            np.save(path / f"{role}.decisions.npy", scored.outputs.decided.astype(np.int16))
    (path / RECORD_FILE).write_bytes(record.model_dump_json().encode())


class BatchFolder(RowsFolder):
    """A batch's rows. The model's outputs are not stored with them, and are computed when they are read."""

    def __init__(self, path: Path, model: StoredModel) -> None:
        super().__init__(path, model.record)
        self._model = model

    def table(self, names: Collection[str]) -> pa.Table:
        outputs = self.record.outputs_among(names)
        table = super().table([name for name in names if name not in outputs])
        if not outputs:
            return table
        computed = self.outputs()
        for name in outputs:
            table = table.append_column(name, computed[name])
        return table.select(["row_id", *map(self.record.stored_name, names)])

    def outputs(self) -> dict[str, pa.Array]:
        """`_predicted` and `_score`, null where they cannot be computed."""
        scorer = self._model.new_outputs
        return scorer.of(self.frame(scorer.reads))


class StoredModel(RowsFolder):
    """One model as one state of the catalog shows it. Raises if its files are missing or damaged."""

    def __init__(self, store: Store, entry: Entry, record: ModelRecord | None = None) -> None:
        super().__init__(store.models / entry.content_id, record or store.record(entry))
        self.store, self.entry = store, entry

    def with_entry(self, entry: Entry) -> Self:
        """The same content, with other sets, batches or books."""
        return type(self)(self.store, entry, self.record)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn the failure to read a folder that another process has just replaced into a clear error."""
        try:
            yield
        except OSError:
            self.store.record(self.entry)
            raise

    @cached_property
    def _column_words(self) -> dict[str, ColumnWords]:
        truth = ColumnWords(zero_and_one=("is false", "is true"))
        words = {name: truth for name, kind in self.record.source_columns.items() if kind == "BOOLEAN"}
        if computed := self.record.computed:
            missing = computed.missing_words(name_text)
            for column in computed.history:
                values = ("= 0", "= 1") if column.measure == "last_label" else None
                words[column.name] = ColumnWords(missing[column.name], values)
        return words

    def worded(self, ruleset: RuleSet) -> RuleSet:
        """Have a set's text say true and false, and why a history column is missing."""
        return replace(ruleset, column_words=self._column_words) if self._column_words else ruleset

    def published(self) -> list[RuleSet]:
        """Load the published sets with their adjusted p-values, less any whose cached file is lost."""
        cache = RuleCache(self.store.cache)
        rulesets = []
        for held in self.entry.published:
            if (ruleset := cache.get(held.ruleset_id)) is not None:
                if (book := self.entry.book(held.name)) and book.is_manual:
                    named = ruleset if ruleset.name else with_names(self.store, book, ruleset)
                    ruleset = replace(named, version=len(book.versions))
                judged = zip(ruleset, held.p_adjusted, held.reliable, strict=True)
                rules = tuple(replace(rule, p_adjusted=p, reliable=reliable) for rule, p, reliable in judged)
                rulesets.append(self.worded(replace(ruleset, rules=rules)))
        return rulesets

    def rulesets(self, ruleset_id: str | None = None) -> list[RuleSet]:
        """Load every published set, or the one that is named, which may be any of the model's cached sets."""
        published = self.published()
        if ruleset_id is None:
            return published
        if named := [each for each in published if each.ruleset_id == ruleset_id.lower()]:
            return named
        cached = RuleCache(self.store.cache).get(ruleset_id) if is_ruleset_id(ruleset_id) else None
        if cached is None or not self._is_its_own(cached):
            ids = listing(ruleset.name or ruleset.ruleset_id for ruleset in published)
            others = f"Its published sets are {ids}." if published else "Call get_rules or save_rules first."
            raise NotFoundError(f"The model {self.entry.name!r} has no rule set {ruleset_id!r}. {others}")
        return adjust_p_values([self.worded(cached)])

    def predicting(self, reference: str | None, use: str) -> list[RuleSet]:
        """As `rulesets`, less those that only describe. Raises if one of them is named, as unfit for `use`."""
        rulesets = self.rulesets(reference)
        if reference is not None and rulesets[0].describes:
            raise RulewoodError(
                f"{use} needs rules that predict the label, but the set {reference} is of kind "
                f"{rulesets[0].kind!r}, and only describes rows. To act on such a rule, give its SQL to test_rule."
            )
        return [each for each in rulesets if not each.describes]

    def _is_its_own(self, ruleset: RuleSet) -> bool:
        if ruleset.scope:
            return self.entry.holds(ruleset.scope)
        return any(ruleset.fingerprint == kind.fingerprint for kind in self.record.kinds.values())

    def keep_cached(self, rulesets: Sequence[RuleSet]) -> None:
        """Write any of these sets that the cache lacks, as after a pruning. The caller holds the lock."""
        cache = RuleCache(self.store.cache)
        for ruleset in rulesets:
            if cache.get(ruleset.ruleset_id) is None:
                rules = tuple(replace(rule, p_adjusted=None, reliable=None) for rule in ruleset)
                cache.put(replace(ruleset, rules=rules))

    @contextmanager
    def batch(self, batch: Batch) -> Iterator[BatchFolder]:
        """Open a batch's rows. Raises if they are damaged, or go while they are read."""
        folder = BatchFolder(self.store.batches / batch.content_id, self)
        if not is_whole(folder.path):
            raise self._damaged(batch)
        try:
            yield folder
        except (OSError, pa.ArrowInvalid):
            raise self._damaged(batch) from None

    def batch_rows(self, batch: Batch, columns: Collection[str]) -> tuple[pd.DataFrame, Ints]:
        """Read some columns under the user's names, and each row's position in the classes, or NO_LABEL."""
        with self.batch(batch) as folder:
            return folder.frame(columns), folder.label_codes()

    def batches_frame(self, batches: Sequence[Batch], columns: Collection[str]) -> pd.DataFrame:
        """Read some columns of several batches into one frame. Each column must have one type in them all."""
        tables = []
        for batch in batches:
            with self.batch(batch) as folder:
                tables.append(folder.table(columns))
        return source_frame(pa.concat_tables(tables), columns)

    @property
    def new_outputs(self) -> NewOutputs:
        """What gives `_predicted` and `_score` on rows other than the model's own."""
        from rulewood_sql.store.new_outputs import find_new_outputs

        if (found := _new_outputs.get(self.path)) is None:
            if len(_new_outputs) >= _MOST_REMEMBERED:
                _new_outputs.clear()
            found = _new_outputs[self.path] = find_new_outputs(self.path / ROWS_FILE, self.record)
        return found

    def check_batch_holds(self, batch: Batch, columns: Collection[str]) -> None:
        """Raise if a rule that reads these columns could not fire on a batch, for want of one of them."""
        outputs = self.record.outputs_among(columns)
        if unknown := [name for name in outputs if name not in self.new_outputs.names]:
            raise RulewoodError(
                f"A rule reads {unknown[0]}, which cannot be computed for the batch {batch.name!r}: this model's "
                "output does not follow from stored trees alone. Add the model with its scores in a column, as "
                "score_column, and give each batch that column."
            )
        features = {name for kind in self.record.kinds.values() for name in kind.features}
        features -= {name for kind in self.record.kinds.values() for name in kind.barred_columns}
        needed = {*columns, *(self.new_outputs.reads if outputs else ())} - {*outputs, *features}
        lacking = batch.lacking
        if needed and lacking is None:
            frame, _ = self.batch_rows(batch, needed)
            lacking = tuple(name for name in needed if frame[name].isna().all())
        if absent := sorted(needed.intersection(lacking or ())):
            raise RulewoodError(
                f"A rule needs {listing(absent)}, which the batch {batch.name!r} lacks, or holds as another type "
                "than the model's rows do. Give score_data that batch with such a column, or change the rule."
            )

    def _damaged(self, batch: Batch) -> RulewoodError:
        return RulewoodError(
            f"The stored rows of batch {batch.name!r} of {self.entry.name!r} are missing or damaged, or it was "
            "just replaced. Call again; if this stays, give score_data its file again."
        )

    def has_seen(self, column: str, label: Label) -> bool:
        return any(label in values for values in self.distinct_values(column))

    @cached_property
    def is_test(self) -> Bools:
        return np.asarray(self.splits().to_pandas() == "test")

    @cached_property
    def is_train(self) -> Bools:
        return np.asarray(self.splits().to_pandas() == "train")

    def copy_columns(self, features: Sequence[str]) -> Sequence[str]:
        """The features, if they must be read to find copied rows. A few columns of fractions mostly rule those out."""
        from rulewood.frames.repeats import rules_out_copies

        if self.record.group_column is not None:
            return ()
        types = self.record.source_columns
        few = [name for name in features if types[name] == "DOUBLE"][:_TELLING_COLUMNS]
        return () if few and rules_out_copies(Columns(self.frame(few)[self.is_test]), few) else features

    def sample_weights(self) -> Floats | None:
        """For the sample of a large source, how many rows each row stands for."""
        return np.load(self.path / _WEIGHTS_FILE) if self.record.large else None

    def ensemble(self, trees: Trees) -> Ensemble:
        from rulewood.models import load_ensemble

        return load_ensemble(self.path / f"{trees}.ensemble")

    @cached_property
    def features(self) -> dict[str, Feature]:
        """The columns that rules may read. Where two ensembles share one, the imported model describes it."""
        from rulewood.models.storage import load_split_source

        found: dict[str, Feature] = {}
        kinds = {kind.trees: kind for kind in self.record.kinds.values()}
        for trees, kind in sorted(kinds.items(), reverse=True):
            features, _ = load_split_source(self.path / f"{trees}.ensemble")
            found |= {each.name: each for each in features if each.name not in kind.barred_columns}
        return found

    def schema(self) -> TableSchema:
        """Load the reader of new cells for this model's columns."""
        from rulewood_sql.store.table_schema import load_schema

        return load_schema(self, lambda: self.ensemble("imported").features if self.record.imported else ())

    @property
    def date_order(self) -> str | None:
        """The order of day and month in its own rows' times, which the few days of a batch may leave open."""
        from rulewood_sql.store.events import stored_date_order

        name = self.record.time_column
        return name and stored_date_order(self.path / ROWS_FILE, self.record.stored_name(name))

    def source_types(self) -> dict[str, pa.DataType]:
        """The stored type of each source column, under the user's name."""
        schema = pq.read_schema(self.path / ROWS_FILE)
        return {self.record.source_name(name): schema.field(name).type for name in self.record.column_types}

    def stored_scores(self, kind: Kind) -> Scores | None:
        """The scores and decisions of all the rows. A table of series alone has no trees, and so has none."""
        from rulewood.models import Scores

        source = self.record.kinds[kind]
        with pq.ParquetFile(self.path / f"{source.trees}.scores.parquet") as file:
            scores = np.column_stack([column.to_numpy() for column in file.read().columns])
        if np.isnan(scores).all():
            return None
        decisions = self.path / f"{source.trees}.decisions.npy"
        decided = np.load(decisions) if decisions.exists() else None
        return Scores(source.score_classes, scores.__getitem__, decisions=lambda: decided)

    def dataset(self, kind: Kind, carried: Collection[str] = ()) -> Dataset:
        """The rows with the model's features, the group column and the `carried` source columns."""
        from rulewood.dataset import Dataset, Rows
        from rulewood.frames.align import align_frame
        from rulewood.frames.orders import Orders, with_orders
        from rulewood.models.storage import load_split_source

        record, source = self.record, self.record.kinds[kind]
        features, ensemble = load_split_source(self.path / f"{source.trees}.ensemble")
        groups = [] if record.group_column is None else [record.group_column]
        frame = align_frame(self.frame(dict.fromkeys([*source.features, *groups, *carried])), features)
        columns, is_test = self.schema().columns, self.is_test
        whole = Rows(
            frame, self.label_codes(), self.stored_scores(kind), self.row_ids(), self.sample_weights()
        )

        def side(chosen: Bools, orders: Orders) -> Rows:
            rows = whole.taken(chosen)
            return replace(rows, frame=with_orders(rows.frame, orders))

        return Dataset(
            features=tuple(replace(each, written=columns[each.name].number_format) for each in features),
            split_source=ensemble and replace(ensemble, classes=source.score_classes),
            classes=record.labels,
            default_class=record.positive_label,
            train=side(self.is_train, record.ordered_columns),
            # Only the search needs an order, and a holdout may have labels outside it.
            test=side(is_test, {}) if is_test.any() else None,
            holdout_basis=source.holdout_basis,
            fingerprint=source.fingerprint,
            group_column=record.group_column,
            groups_recur=record.groups_recur,
            notes=with_codes(source.notes, source.note_codes),
            route=record.route(kind) if ensemble else None,
        )
