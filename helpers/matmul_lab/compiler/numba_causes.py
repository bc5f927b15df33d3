"""What Numba's reports mean, in plain words. The first entry that fits is used.

Numba's errors have no codes, so an entry knows one by its text, and perhaps by the faulty line.
Numba writes a subscript as `getitem(array, index)` or `setitem(array, index, value)`.
"""

import re
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Cause:
    report: str  # a pattern in Numba's report, whose groups the other fields may use as {0}, {1}
    what: str
    cure: str
    code: str = ""  # a pattern that the faulty line must have
    is_unplaced: bool = False  # the report may give no line, so any that has `code` will do

    def filled(self, found: re.Match[str]) -> "Cause":
        what, cure, code = (t.format(*found.groups()) for t in (self.what, self.cure, self.code))
        return replace(self, what=what, cure=cure, code=code)


_ARRAY = r"\w* ?array\(\w+, \dd, \w+\)"  # perhaps "readonly array(float32, 2d, C)"
_NEW_ARRAY = r"function (shared|local)\.array at[^\n]*\s+>>> array\("
_FIXED_SHAPE = (
    r"(?:shape=)?(?:Literal\[int\]\(\d+\)|\w*Tuple\((?:Literal\[int\]\(\d+\)[, x\d]*)+\))"
)
_NAMED = r"\b{0}\b"  # a report may also speak of names inside Numba's own library
_OWN_ARRAY = "pass an array in as an argument, or declare one with `cuda.local.array(size, type)`."

# fmt: off
CAUSES = (
    # Declaring an array
    Cause(
        _NEW_ARRAY + _FIXED_SHAPE,
        "`cuda.{0}.array` needs the type of its elements, as a type of Numba's or NumPy's.",
        "Write, for example, `cuda.{0}.array(32, numba.float32)`.",
    ),
    Cause(
        _NEW_ARRAY,
        "the size of a {0} array must be a constant: a whole number, or a tuple of them, that is "
        "known beforehand. An argument, `cuda.blockDim` and even `TILE + 1` are not.",
        "Work the size out above the kernel, as a global such as `SIZE = 17`, and use that name.",
    ),
    # Records
    Cause(
        r"\)\.(\w+) of type .* is not aligned",
        "the field `{0}` is not aligned in its record, so a GPU cannot load it.",
        "Make the array's type with `np.dtype([...], align=True)`.",
    ),
    # Subscripts
    Cause(
        r"Unsupported array index type (float\d+)",
        "an index must be a whole number, and this one is a {0}.",
        "`/` always gives a float: divide with `//`, or wrap the index in `int(...)`.",
    ),
    Cause(
        r"cannot index \w* ?array\(\w+, (\d)d, \w+\) with (\d+) indices",
        "this array is {0}-dimensional, and is given {1} indices.",
        "Give one index for each axis, or launch the kernel with an array of the shape meant.",
    ),
    Cause(
        r">>> [gs]etitem\(((?:u?int|float|bool)\d*),",
        "this takes an element of a number ({0}), which is not an array.",
        "Remove a subscript, or check the order of the arguments at the launch.",
    ),
    Cause(
        rf">>> setitem\({_ARRAY}, [^\n]*, {_ARRAY}\)",
        "this stores a whole array, or a row of one, in a single element.",
        "Give each array one index for each of its axes, as in `A[row, col]`.",
    ),
    Cause(
        r">>> setitem\(readonly ",
        "a global array is a constant to a kernel, and cannot be written.",
        "Pass the array in as an argument.",
    ),
    Cause(
        r"tuple index out of range",
        "this tuple has no such entry. A `shape` has one for each axis, counted from 0.",
        "Check the index, and how many axes the array has at the launch.",
    ),
    # Names
    Cause(
        r"(?:NameError: name|Variable) '(\w+)' is not defined",
        "`{0}` has no value here.",
        "Check its spelling. Set it earlier, or else as a global before `lab.from_numba`.",
        code=_NAMED, is_unplaced=True,
    ),
    Cause(
        r"Untyped global name '(\w+)'[^\n]*<class 'function'>",
        "`{0}` is a plain Python function, which a kernel cannot call.",
        "Decorate it with `@cuda.jit(device=True)`.",
        code=_NAMED,
    ),
    Cause(
        r"Untyped global name '(\w+)'[^\n]*<class '([\w.]+)'>",
        "`{0}` is a {1}, which a kernel cannot use.",
        "Make it a number or a tuple, or pass it in as an array.",
        code=_NAMED,
    ),
    Cause(
        r"module '([\w.]+)' has no attribute '(\w+)'",
        "`{0}` has no `{1}`.",
        "Check its spelling and its capitals.",
        code=r"\b{1}\b",
    ),
    Cause(
        r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'",
        "a kernel cannot use `{1}.{0}`.",
        "Work it out in the launcher and pass it in, or use a function of `math` or `cuda`.",
    ),
    Cause(
        r"Unknown attribute '(\w+)' of type (?!list)([^\n]+)",
        "`.{0}` does not exist on a value of type {1}.",
        "Check its spelling. An array has `.shape` and `.size`; `cuda.threadIdx` has x, y and z.",
    ),
    # CUDA's own functions
    Cause(
        r"must have void return type|'NoneType' object has no attribute 'get_function_type'",
        "a kernel cannot return a value.",
        "Store the result in an array that is an argument, and use a bare `return`.",
        code=r"^[^#]*\b(return\b\s*(?!None\b)[^\s#]|yield\b)", is_unplaced=True,
    ),
    Cause(
        r"failed to unpack|wrong tuple length",
        "the two sides of this assignment have different numbers of values.",
        "Give one name to each. `cuda.grid(1)` gives one value, and `cuda.grid(2)` two.",
    ),
    Cause(
        r">>> (grid|gridsize)\(",
        "`cuda.{0}` takes the number of axes, which must be the constant 1, 2 or 3.",
        "Write, for example, `col, row = cuda.{0}(2)`.",
    ),
    Cause(
        r">>> \w+\([^\n]*\bDim3\b",
        "`cuda.threadIdx` and its kin are not numbers: each has three.",
        "Add `.x`, `.y` or `.z`.",
    ),
    Cause(
        r">>> (?:cas|compare_and_swap)\(array\(float",
        "compare-and-swap works only on an array of integers.",
        "Use an int32 array, or another atomic such as `cuda.atomic.add` or `cuda.atomic.max`.",
    ),
    Cause(
        r"Cannot cast \w*Tuple|cannot index|values to unpack|stubs\.atomic",
        "these arguments do not suit the atomic operation.",
        "Write `cuda.atomic.add(array, index, value)`, with one index for each axis, as in "
        "`(row, col)`, and an array of 32-bit or 64-bit numbers.",
        code=r"\batomic\.",
    ),
    # What Python has and a kernel has not
    Cause(
        r"format spec in f-strings|opcode \((?:FORMAT_|CONVERT_VALUE|BUILD_STRING)|>>> str\(",
        "a kernel cannot make strings, so it has no f-strings and no `str`.",
        'Give `print` the parts, as in `print("total", total)`. An `assert` takes a fixed message.',
    ),
    Cause(
        r"print\(\) function implementation|printing unimplemented",
        "in a kernel, `print` takes only numbers and fixed strings, and no keywords.",
        'Print one element at a time, as in `print("x", i, x[i])`.',
    ),
    Cause(
        r"return_dynamic_user_exc",
        "in a kernel, the message of a `raise` or an `assert` must be a constant.",
        "Use a fixed string, and `print` any values on the line before.",
    ),
    Cause(
        r"unsupported opcode \(IMPORT_",
        "a kernel cannot import.",
        "Move this line above the kernel.",
    ),
    Cause(
        r"unsupported opcode \(STORE_GLOBAL",
        "a kernel cannot change a global variable.",
        "Keep the value in an array that is an argument.",
    ),
    Cause(
        r"exception_match|terminator_types|Handle with contexts",
        "a kernel cannot use `with`, nor catch an exception by its type.",
        "Test the condition with `if`, or move this into the launcher.",
        code=r"^(with|except)\b", is_unplaced=True,
    ),
    Cause(
        r"build_(?:list|map|set)|of type list\(|\bList\(|yield in a closure",
        "a kernel has no lists, dicts, sets or comprehensions.",
        f"Use a tuple and a plain loop, or {_OWN_ARRAY}",
    ),
    # Types that do not fit
    Cause(
        r"Cannot bind 'args=[^\n]*to signature '([^\n]*)' due to \"TypeError: ([^\n]*)\"",
        "this call does not fit the function's parameters, {0}: {1}.",
        "Give it one argument for each.",
    ),
    Cause(
        r"takes \d+ positional arguments? but",
        "this call has too many arguments.",
        "Remove those that the function does not take.",
    ),
    Cause(
        r">>> \w+\([^\n]*\bnone\b",
        "this uses the result of a function that returns nothing.",
        "End that function with `return` and a value, on every path.",
    ),
    Cause(
        r"Invalid use of getiter with parameters \((\w+)\)",
        "a loop cannot run over a single number ({0}).",
        "Write `range(...)` around it.",
    ),
    Cause(
        r"No type info available for [^\n]* as a callable",
        "this calls something that is not a function.",
        "Take an element with square brackets, as in `A.shape[0]`.",
    ),
    Cause(
        r"Cannot unify ([^\n]*) and ([^\n]*) for '([A-Za-z_]\w*)",
        "`{2}` is given two types, {0} and {1}. In a kernel a variable has one.",
        "Use two names, or give the array one index for each of its axes.",
    ),
    Cause(
        r"(?:>>> (?:<unknown function>|bool|i?(?:add|sub|mul|truediv)|[lg][te]|eq|ne)"
        r"|Invalid use of <class 'bool'> with parameters )\([^\n]*\barray\(",
        "this uses a whole array, or a row of one, where a single number is needed.",
        "Give the array one index for each of its axes, as in `A[row, col]`.",
    ),
    Cause(
        r"NRT required|_allocate\b|Only accept returning of array|>>> (?:dot|matmul)\(|scipy",
        "this would make a new array, and a kernel cannot allocate memory.",
        f"Work on one element at a time, in a loop. For room to work in, {_OWN_ARRAY}",
    ),
    Cause(
        r">>> i?(?:[lr]shift|and_?|or_?|xor|invert)\([^\n]*\bfloat",
        "operations on bits take whole numbers, and this has a float.",
        "Divide with `//`, or use `int(...)`. Join conditions with `and` and `or`.",
    ),
    Cause(
        r">>> (\w+)\(([^\n]*)\)\n",
        "there is no `{0}` for values of these types: {1}.",
        "Check the type of each value on this line, and that none is missing.",
    ),
)
# fmt: on
