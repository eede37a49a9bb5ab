"""Optional dependencies."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Name the extra that an import inside the block belongs to."""
    try:
        yield
    except ModuleNotFoundError as error:
        message = f"{error.name} is missing; install it with pip install 'torchspectral[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from None


def counted(count: int, progress: bool, title: str) -> Iterable[int]:
    """`range(count)`, with a bar if `progress`."""
    if not progress:
        return range(count)
    with needs("progress"):
        from tqdm.auto import trange
    return trange(count, desc=title)
