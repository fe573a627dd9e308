"""Loops over bitsets. Bit `c % 64` of word `c // 64` stands for cell `c`."""

import numpy as np
from numpy.typing import NDArray

from rulewood.arrays import Floats, Ints
from rulewood.compiling import kernel

Bits = NDArray[np.uint64]

_ONE = np.uint64(1)
# So many words of every rule stay in the processor's cache while all pairs are counted.
_BLOCK = 128


@kernel
def _count_bits(word: np.uint64) -> int:
    # The compiler knows this pattern, and makes it one instruction.
    word = word - ((word >> _ONE) & np.uint64(0x5555555555555555))
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))  # type: ignore[return-value]


@kernel
def members(bits: Bits) -> Ints:
    """List the cells of a bitset."""
    size = 0
    for word in bits:
        size += _count_bits(word)
    cells, found = np.empty(size, dtype=np.int64), 0
    for place in range(len(bits)):
        word = bits[place]
        while word:
            cells[found] = 64 * place + _count_bits(~word & (word - _ONE))
            found += 1
            word &= word - _ONE
    return cells


@kernel
def sum_by_slot(cells: Ints, slots: Ints, amounts: Floats | Ints, n_slots: int) -> Floats:
    """Add up the (cells, amounts) matrix over some cells, apart for each slot."""
    sums = np.zeros((n_slots, amounts.shape[1]))
    for cell in cells:
        slot = slots[cell]
        for column in range(amounts.shape[1]):
            sums[slot, column] += amounts[cell, column]
    return sums


@kernel
def crossing(cells: Ints, score: Ints, points: int, cutoff: int) -> Ints:
    """Select those of the cells whose score would cross the cutoff with so many more points."""
    crossed, found = np.empty_like(cells), 0
    for cell in cells:
        crossed[found] = cell
        found += (score[cell] >= cutoff) != (score[cell] + points >= cutoff)
    return crossed[:found]


@kernel
def shared_cells(bits: Bits) -> Ints:
    """Count the cells that each two rows of a matrix of bitsets share."""
    shared = np.zeros((len(bits), len(bits)), dtype=np.int64)
    for start in range(0, bits.shape[1], _BLOCK):
        block = np.ascontiguousarray(bits[:, start : start + _BLOCK])
        for one in range(len(block)):
            for other in range(one):
                count = 0
                for place in range(block.shape[1]):
                    count += _count_bits(block[one, place] & block[other, place])
                shared[one, other] += count
    return shared + shared.T
