"""The compiled search through a PRISM model's states. It stops whenever its arrays need to grow."""

from typing import NamedTuple

import numpy as np

from mdpkit.arrays import Array
from mdpkit.jit import inlined, loop
from mdpkit.model.probability import SUM_TOLERANCE
from mdpkit.prism.code import execute

DONE, FULL, FAILED, MORE = range(4)
STATES, EXPANDED, ROWS, ENTRIES, HASHED, CULPRIT = range(6)
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Tables(NamedTuple):
    """A model as arrays. A program takes three columns. `moves` and `parties` are offsets."""

    code: Array
    registers: Array
    variables: Array
    """The word of the key, the stride in it, the lowest value, and the number of values."""
    stop: Array
    moves: Array
    parties: Array
    commands: Array
    """The first test, the end of the tests, the rest of the guard, the first update, and the end of the updates."""
    tests: Array
    """A variable, and the least and the most that it can be for the guard to hold."""
    updates: Array
    """The probability, the first assignment, and the end of the assignments."""
    assignments: Array
    """The new value, and its variable."""


class Found(NamedTuple):
    sizes: Array
    keys: Array
    slots: Array
    """A hash table of one more than each state's index."""
    row_ends: Array
    row_moves: Array
    entry_ends: Array
    targets: Array
    chances: Array


class Scratch(NamedTuple):
    enabled: Array
    cursors: Array
    """For each party: the end of its enabled commands, the one that it takes, and that one's update."""
    chances: Array
    shifts: Array
    key: Array


@inlined
def _index_of(found: Found, key: Array) -> int:
    """The state with this key, which is added if it is new."""
    mixed, mask = np.uint64(0), len(found.slots) - 1
    for word in range(len(key)):
        mixed = (mixed + np.uint64(key[word])) * _SCRAMBLE
        mixed ^= mixed >> np.uint64(32)
    slot = int(np.int64(mixed & np.uint64(mask)))
    while found.slots[slot]:
        state, is_same = found.slots[slot] - 1, True
        for word in range(len(key)):
            is_same &= found.keys[state, word] == key[word]
        if is_same:
            return int(state)
        slot = (slot + 1) & mask
    state = found.sizes[HASHED]
    for word in range(len(key)):
        found.keys[state, word] = key[word]
    found.slots[slot] = found.sizes[HASHED] = state + 1
    found.sizes[STATES] = max(found.sizes[STATES], state + 1)
    return int(state)


@inlined
def _guard(tables: Tables, command: int) -> float:
    row = tables.commands[command]
    for test in range(row[0], row[1]):
        if not tables.tests[test, 1] <= tables.registers[tables.tests[test, 0]] <= tables.tests[test, 2]:
            return 0.0
    return execute(tables.code, tables.registers, row[2], row[3], row[4])


@inlined
def _prepare(tables: Tables, scratch: Scratch, command: int) -> bool:
    """Work out each update's probability and its change to the key. False if the command is at fault."""
    total, registers = 0.0, tables.registers
    for update in range(tables.commands[command, 5], tables.commands[command, 6]):
        row = tables.updates[update]
        chance = scratch.chances[update] = execute(tables.code, registers, row[0], row[1], row[2])
        total += chance if chance >= 0 else np.nan
        for word in range(len(scratch.key)):
            scratch.shifts[update, word] = 0
        for assignment in range(row[3], row[4] if chance else row[3]):
            own = tables.assignments[assignment]
            value, variable = execute(tables.code, registers, own[0], own[1], own[2]), tables.variables[own[3]]
            if not variable[2] <= value < variable[2] + variable[3] or value != int(value):
                return False
            scratch.shifts[update, variable[0]] += int(value - registers[own[3]]) * variable[1]
    return bool(abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-9))


@inlined
def _fire(tables: Tables, found: Found, scratch: Scratch, state: int, n_parties: int) -> bool:
    """One row: every combination of the chosen commands' updates. False if there is no room."""
    cursors, sizes, key, party = scratch.cursors, found.sizes, scratch.key, 0
    for each in range(n_parties):
        cursors[each, 2] = tables.commands[scratch.enabled[cursors[each, 1]], 5]
    while party < n_parties:
        chance = 1.0
        for word in range(len(key)):
            key[word] = found.keys[state, word]
        for each in range(n_parties):
            chance *= scratch.chances[cursors[each, 2]]
            for word in range(len(key)):
                key[word] += scratch.shifts[cursors[each, 2], word]
        if chance:
            if sizes[ENTRIES] == len(found.targets) or sizes[STATES] == len(found.keys):
                return False
            found.targets[sizes[ENTRIES]], found.chances[sizes[ENTRIES]] = _index_of(found, key), chance
            sizes[ENTRIES] += 1
        party = 0
        while party < n_parties:
            command = scratch.enabled[cursors[party, 1]]
            cursors[party, 2] += 1
            if cursors[party, 2] < tables.commands[command, 6]:
                break
            cursors[party, 2], party = tables.commands[command, 5], party + 1
    return True


@inlined
def _expand(tables: Tables, found: Found, scratch: Scratch, state: int) -> int:
    cursors, sizes, first_row = scratch.cursors, found.sizes, found.sizes[ROWS]
    for move in range(len(tables.moves) - 1):
        n_parties, count, is_open = tables.moves[move + 1] - tables.moves[move], 0, True
        for party in range(n_parties):
            cursors[party, 1], own = count, tables.moves[move] + party
            for command in range(tables.parties[own], tables.parties[own + 1]):
                holds = _guard(tables, command)
                if holds != holds:
                    sizes[CULPRIT] = command
                    return FAILED
                if holds:
                    scratch.enabled[count], count = command, count + 1
            cursors[party, 0], is_open = count, count > cursors[party, 1]
            if not is_open:
                break
        if not is_open:
            continue
        for position in range(count):
            if not _prepare(tables, scratch, scratch.enabled[position]):
                sizes[CULPRIT] = scratch.enabled[position]
                return FAILED
        party = 0
        while party < n_parties:
            if sizes[ROWS] == len(found.row_moves) or not _fire(tables, found, scratch, state, n_parties):
                return FULL
            found.row_moves[sizes[ROWS]], found.entry_ends[sizes[ROWS]] = move, sizes[ENTRIES]
            sizes[ROWS] += 1
            party = 0
            while party < n_parties:
                cursors[party, 1] += 1
                if cursors[party, 1] < cursors[party, 0]:
                    break
                cursors[party, 1], party = cursors[party - 1, 0] if party else 0, party + 1
    if sizes[ROWS] == first_row:  # A deadlock loops, by a move of its own.
        if sizes[ROWS] == len(found.row_moves) or sizes[ENTRIES] == len(found.targets):
            return FULL
        found.targets[sizes[ENTRIES]], found.chances[sizes[ENTRIES]] = state, 1.0
        found.row_moves[first_row], found.entry_ends[first_row] = len(tables.moves) - 1, sizes[ENTRIES] + 1
        sizes[ROWS], sizes[ENTRIES] = first_row + 1, sizes[ENTRIES] + 1
    return DONE


def search(tables: Tables, found: Found, scratch: Scratch, most: int) -> int:
    """Expand up to `most` more states, breadth first.

    After FULL, the sizes of rows and entries are those at which room ran out.
    """
    sizes, variables = found.sizes, tables.variables
    while sizes[HASHED] < sizes[STATES]:
        _index_of(found, found.keys[sizes[HASHED]])
    for state in range(sizes[EXPANDED], sizes[EXPANDED] + most):
        if state == sizes[STATES]:
            return DONE
        rest = np.uint64(0)
        for position in range(len(variables) - 1, -1, -1):
            if position == len(variables) - 1 or variables[position, 0] != variables[position + 1, 0]:
                rest = np.uint64(found.keys[state, variables[position, 0]])
            higher = rest // np.uint64(variables[position, 3])
            digit = np.int64(rest - higher * np.uint64(variables[position, 3]))
            tables.registers[position], rest = variables[position, 2] + digit, higher
        stops = execute(tables.code, tables.registers, tables.stop[0], tables.stop[1], tables.stop[2])
        if stops != stops:
            sizes[CULPRIT] = -1
            return FAILED
        status = DONE if stops else _expand(tables, found, scratch, state)
        if status != DONE:
            return status
        found.row_ends[state], sizes[EXPANDED] = sizes[ROWS], state + 1
    return MORE


search_compiled = loop(search)
