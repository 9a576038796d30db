"""Records that are never written: one question for `ask`, or a benchmark's examples."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from etils import epath

from vlc_jax.records.contents import Contents, index_columns, index_row
from vlc_jax.records.reader import Records, Table
from vlc_jax.vqa.questions import Question


class MemoryTable(Table):
    def __init__(self, name: str, items: Sequence[Any], record: Callable[[Any], dict]) -> None:
        self._items, self._record = items, record
        self.index = index_columns([index_row(name, one) for one in self.read(range(len(items)))])

    def __len__(self) -> int:
        return len(self._items)

    def read(self, positions: Iterable[int]) -> Iterator[Any]:
        return (defaultdict(list, self._record(self._items[at])) for at in positions)


class MemoryRecords(Records):
    def __init__(self, contents: Contents) -> None:
        self._contents, self.folder = contents, epath.Path("(memory)")
        self.manifest = contents.manifest(fingerprint="")
        self.vocabulary, self.embeddings = contents.vocabulary, contents.embeddings
        self.image_names = list(contents.images.items())
        self.images = MemoryTable("images", list(contents.images), contents.image_record)

    def examples(self, *splits: str) -> Table:
        return MemoryTable("questions", self.questions(*splits), self._contents.question_record)

    def questions(self, *splits: str) -> list[Question]:
        return [question for split in splits for question in self._contents.splits[split]]
