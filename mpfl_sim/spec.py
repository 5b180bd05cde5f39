"""The frozen base of every table in a scenario, and the field types that they share."""

import re
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError, model_validator

from mpfl_sim.base.errors import InputError, UnknownKey, at_key, printable, quoted, suggest
from mpfl_sim.base.files import InputFile, expanded
from mpfl_sim.base.plugins import is_game
from mpfl_sim.base.units import BitRate, Bytes, Quantity, Seconds, short

T = TypeVar("T")

MAX_LOSS, MAX_QUEUE = 0.5, 10**9
# Other people's words for a key, which no likeness of spelling would find.
_SYNONYMS = {"tau": "local_steps", "bandwidth": "uplink", "delay": "latency", "n": "players", "max_time": "time"}
_SYNONYMS |= dict.fromkeys(("lr", "learning_rate", "gamma"), "step_size") | {"type": "kind", "tolerance": "epsilon"}

# The folder of the scenario being read. Its paths are relative to that.
FOLDER: ContextVar[Path] = ContextVar("folder")


class Spec(BaseModel):
    """Parameters only. What changes during a run lives elsewhere."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, cls):
            return table
        if not isinstance(table, Mapping):
            raise InputError(f"{quoted(table)} should be a table. Its keys are {', '.join(cls.model_fields)}.")
        for key in table:
            if key not in cls.model_fields:
                raise UnknownKey(f"unknown key. {cls.hint(str(key))}", printable(str(key)))
        return table

    @classmethod
    def hint(cls, key: str) -> str:
        """What a user who wrote this unknown key may have meant."""
        meant = _SYNONYMS.get(key, "")
        return f"Did you mean {quoted(meant)}?" if meant in cls.model_fields else suggest(key, cls.model_fields)

    @classmethod
    def parse(cls, table: Any) -> Self:
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise _explain(error.errors()[0]) from None


def _explain(error: Mapping[str, Any]) -> InputError:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause.under(key)
    if error["type"] == "missing":
        return InputError("this key is missing. Add it.", key)
    wanted = error["msg"].replace("Input should", "It should").replace("valid tuple", "list")
    wanted = wanted.replace("Tuple", "The list").partition(" after validation")[0]
    wanted = re.sub(r"\d{16,}", lambda digits: short(float(digits[0])), wanted)  # a bound such as 1e100
    if error["type"] == "tuple_type" and isinstance(error["input"], Mapping):
        return InputError("this should be a list of tables. Head each with double brackets, as in [[events]].", key)
    if error["type"] in ("int_type", "float_type", "bool_type") and isinstance(error["input"], str):
        wanted = "Write true or false" if error["type"] == "bool_type" else "Write a plain number"
        wanted += ", without quotes"
    return InputError(f"{quoted(error['input'])} is not allowed. {wanted}.", key)


class Family(Spec):
    """Interchangeable kinds. A direct subclass founds a family; a class that sets its tag joins it.

    A tag with no default lists several kinds, which the one class serves.
    """

    tag: ClassVar[str] = "kind"
    default_kind: ClassVar[str | None] = None
    unknown_hint: ClassVar[str] = ""
    kinds: ClassVar[dict[str, Any]]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if Family in cls.__bases__:
            cls.kinds = {}
        elif cls.tag in cls.__annotations__:
            tag = cls.model_fields[cls.tag]
            for kind in get_args(tag.annotation) if tag.is_required() else [tag.default]:
                cls.kinds[kind] = cls

    @classmethod
    def hint(cls, key: str) -> str:
        owners = [quoted(name) for name, kind in cls.kinds.items() if key in kind.model_fields]
        return f"It goes with {cls.tag} = {' or '.join(owners)}." if owners else super().hint(key)

    @classmethod
    def built_in(cls) -> bool:
        return cls.__module__.startswith("mpfl_sim.")

    def shorthand(self) -> Any:
        """The plain value that stands for this table in a scenario, if there is one."""
        return None

    @classmethod
    def kind_of(cls, table: Any) -> type[Self]:
        if not isinstance(table, Mapping):
            raise InputError(f'{quoted(table)} should be a table, as in {{ {cls.tag} = "{next(iter(cls.kinds))}" }}.')
        kind = table.get(cls.tag, cls.default_kind)
        if kind is None:
            raise InputError(f"this key is missing. {suggest('', cls.kinds)}", cls.tag)
        if not isinstance(kind, str) or kind not in cls.kinds:
            raise InputError(f"{quoted(kind)} is unknown. {suggest(str(kind), cls.kinds)}{cls.unknown_hint}", cls.tag)
        return cls.kinds[kind]

    @classmethod
    def choose(cls, table: Any) -> Self:
        return table if isinstance(table, cls) else cls.kind_of(table).parse(table)


def is_list(value: Any) -> bool:
    """A game from Python may be a named tuple, and is no list."""
    return isinstance(value, list | tuple | range) and not is_game(value)


def to_document(value: Any, file: Callable[[InputFile], Any], only_given: bool = False) -> Any:
    """Plain tables and lists that parse back to `value`. `file` says what stands for an input file."""
    if isinstance(value, Family) and value.shorthand() is not None:
        return value.shorthand()
    if isinstance(value, Spec):
        given = value.model_fields_set | {getattr(value, "tag", "")}
        fields = sorted(value, key=lambda field: field[0] != getattr(value, "tag", ""))
        value = {key: item for key, item in fields if key in given or not only_given}
    if isinstance(value, Mapping):
        return {key: to_document(item, file, only_given) for key, item in value.items() if item is not None}
    if is_list(value):
        return [to_document(item, file, only_given) for item in value]
    if isinstance(value, InputFile):
        return file(value)
    return str(value) if isinstance(value, Quantity) else value


def one_or_list(read: Callable[[Any], T]) -> Callable[[Any], T | tuple[T, ...]]:
    """A reader of one value for all players, or of a list with one for each."""

    def read_each(value: Any) -> T | tuple[T, ...]:
        if not isinstance(value, list | tuple):
            return read(value)
        items = []
        for index, item in enumerate(value):
            with at_key(f"[{index}]"):
                items.append(read(item))
        return tuple(items)

    return read_each


def for_each(value: T | tuple[T, ...], players: int, key: str) -> tuple[T, ...]:
    if not isinstance(value, tuple):
        return (value,) * players
    if len(value) != players:
        raise InputError(
            f"the list has {len(value)} values for {players} players. Give {players}, or one value for all.",
            key,
        )
    return value


def read_count(value: Any) -> int:
    count = _whole(value)
    if isinstance(count, bool) or not isinstance(count, int) or count < 1:
        quotes = ", without quotes" if isinstance(value, str) else ""
        raise InputError(f"{quoted(value)} is not allowed. Give a whole number of 1 or more{quotes}.")
    return count


def read_queue(value: Any) -> int:
    count = _whole(value)
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MAX_QUEUE:
        raise InputError(
            f"{quoted(value)} is not a queue. Give the packets that it holds, as a plain whole number from 1 to "
            f"{MAX_QUEUE:,}, such as 1000."
        )
    return count


def read_rate(value: Any) -> BitRate:
    if isinstance(value, Mapping):
        raise InputError('only a player\'s link takes a trace or a distribution. Give one rate, such as "100 Mbit/s".')
    rate = BitRate.parse(value)
    if not rate:
        raise InputError('a rate of 0 carries nothing. Give a positive rate, or "unlimited".')
    return rate


def read_size(value: Any) -> Bytes:
    size = Bytes.parse(value)
    if size < 1:
        raise InputError(f'{quoted(value)} is under one byte. Give a size such as "250 kB".')
    return size


def read_period(value: Any) -> Seconds:
    period = Seconds.parse(value)
    if not period:
        raise InputError('this time must be above 0. Give one such as "300 ms".')
    return period


def read_share(value: Any, most: float) -> float | None:
    """0.01, or "1%". None for anything else."""
    match = re.fullmatch(r"\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?)\s*(%?)", str(value).strip())
    return share if match and (share := float(Decimal(match[1]) / (100 if match[2] else 1))) <= most else None


def read_loss(value: Any) -> float:
    if (loss := read_share(value, MAX_LOSS)) is None:
        raise InputError(f'{quoted(value)} is not a loss. Write a fraction up to {MAX_LOSS}, such as 0.01, or "1%".')
    return loss


def read_name(value: Any) -> str:
    """A site's name. Some files number their sites."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f'{quoted(value)} is not a name. Write it in quotes, as in "London".')
    return str(value)


def read_file(value: Any) -> InputFile:
    if isinstance(value, InputFile):
        return value
    if not isinstance(value, str | Path) or "\0" in str(value):
        raise InputError(f"{quoted(value)} is not a path. Write the file's name in quotes.")
    return InputFile.read(FOLDER.get(Path()) / expanded(value))


def _whole(value: Any) -> Any:
    """`1e5` is a natural way to write a number of rounds."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_whole)]
Index = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_whole)]
Positive = Annotated[float, Field(strict=True, gt=0)]
NonNegative = Annotated[float, Field(strict=True, ge=0)]
Flag = Annotated[bool, Field(strict=True)]
Time = Annotated[Seconds, PlainValidator(Seconds.parse)]
Period = Annotated[Seconds, PlainValidator(read_period)]
Size = Annotated[Bytes, PlainValidator(read_size)]
Rate = Annotated[BitRate, PlainValidator(read_rate)]
Queue = Annotated[int, PlainValidator(read_queue)]
Name = Annotated[str, PlainValidator(read_name)]
File = Annotated[InputFile, PlainValidator(read_file)]
