"""Calls: run now, looked up in a table, or inlined."""

import inspect
import operator
import sys
from collections.abc import Hashable, Iterator, MappingView
from dataclasses import replace
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from kdsl.frontend.accumulators import warn
from kdsl.frontend.arithmetic import apply_op, select
from kdsl.frontend.arrays import (
    Array,
    ArrayLike,
    Lazy,
    View,
    constant_view,
    elementwise,
    is_complex,
    lazy,
    specialised,
)
from kdsl.frontend.choices import choice_in, each_case
from kdsl.frontend.context import activated, fail
from kdsl.frontend.frames import Closure
from kdsl.frontend.functions import is_own_maths, to_type
from kdsl.frontend.indexing import Place
from kdsl.frontend.inlining import Inlining
from kdsl.frontend.iteration import items
from kdsl.frontend.jitted import (
    Jitted,
    as_declared,
    as_numpy,
    chosen_overload,
    declared_by,
    form_of,
    overloads_of,
    unsupported_decorator,
)
from kdsl.frontend.lists import holds_list
from kdsl.frontend.macro import Macro
from kdsl.frontend.numba_names import numba_form
from kdsl.frontend.outside import MUTABLE
from kdsl.frontend.promotion import casts_within_kind, spelt
from kdsl.frontend.registry import IMPLEMENTATIONS, Implementation
from kdsl.frontend.scopes import Scope
from kdsl.frontend.source import source_of
from kdsl.frontend.templates import Choice
from kdsl.frontend.values import (
    Aggregate,
    ListDisplay,
    check,
    convert,
    describe,
    is_static,
    settle,
    typeof,
)
from kdsl.frontend.wording import (
    Unsuited,
    misuse,
    name_of,
    unsuited,
    way_round,
)
from kdsl.ir.errors import CompileError
from kdsl.ir.lazy import load
from kdsl.ir.opkind import OpKind
from kdsl.ir.types import Type, type_of

# Functions of these modules may run at trace time, on compile-time arguments.
_PURE_MODULES = frozenset(
    "builtins math cmath operator _operator itertools functools _functools fractions statistics "
    "collections contextlib numpy ml_dtypes struct _struct".split()
)
_IMPURE_MODULES = ("random", "numpy.random", "numpy.lib._npyio_impl")
_IMPURE_NAMES = frozenset(
    "print input open exec eval next id vars locals globals setattr delattr breakpoint "
    "load loadtxt genfromtxt fromfile memmap save savez savetxt seterr setitem delitem".split()
)
_READING_METHODS = ("get", "keys", "values", "items", "index", "count")
_LIBRARY_PACKAGES = (
    "numpy",
    "math",
    "cmath",
    "operator",
    "_operator",
    "_bisect",
    "heapq",
)  # whose functions the array library has
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_ITERATORS = (iter, enumerate, zip, map, reversed)


def _module_of(function: object) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(function, BuiltinFunctionType | MethodType) and owner is not None:
        if not isinstance(owner, ModuleType):
            return (owner if isinstance(owner, type) else type(owner)).__module__
    function = getattr(function, "__objclass__", function)  # a method, as its class has it
    return getattr(function, "__module__", None) or type(function).__module__


def is_foreign(function: object) -> bool:
    """Whether it belongs to Python or NumPy, whose source is not for inlining."""
    module = _module_of(function)
    package = module.partition(".")[0]
    is_pythons = package in _PURE_MODULES or package in ("random", "heapq")
    return is_pythons or module.startswith("kdsl.ir.")


def _is_pure(function: object) -> bool:
    module, name = _module_of(function), getattr(function, "__name__", "")
    if isinstance(getattr(function, "__self__", None), MUTABLE):
        return name in _READING_METHODS
    return is_foreign(function) and not (
        name in _IMPURE_NAMES or module.startswith(_IMPURE_MODULES)
    )


def _broadcast_function(x: object) -> FunctionType | None:
    """The function of numbers behind an elementwise kernel, or one of Numba's ufuncs."""
    if hasattr(type(x), "outer") and getattr(x, "is_elementwise", False):
        return getattr(x, "py_func", None)
    return jitted.function if (jitted := declared_by(x)) and jitted.broadcasts else None


def _place_of_out(x: object) -> int | None:
    """For such a ufunc, unless its function would take the argument itself."""
    if not (function := _broadcast_function(x)):
        return None
    code = function.__code__
    takes_it = "out" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return None if takes_it or code.co_flags & inspect.CO_VARARGS else code.co_argcount


def macro_of(function: Any) -> Macro | None:
    macro = vars(function).get("macro") if isinstance(function, FunctionType) else None
    # `functools.wraps` copies the attribute to a user's wrapper, which is no macro.
    return macro if macro and macro.body is function.__wrapped__ else None


def _is_primitive(function: object) -> bool:
    """Whether it needs to see what a `List` or a `Choice` holds, where other code passes it on."""
    if isinstance(function, partial) or any(function is each for each in _ITERATORS):
        return False
    is_built_in = isinstance(function, BuiltinFunctionType | OpKind | Type | Choice)
    return is_built_in or is_foreign(function) or bool(macro_of(function))


def check_cast_in_place(target: View, value: ArrayLike, name: str) -> None:
    t = value.type if isinstance(value, Array) else typeof(value)
    if not casts_within_kind(t, target.type):
        fail(
            f"NumPy does not cast {spelt(t)} into `{name}`, which is {describe(target)}, in place",
            f"assign with `{name}[...] = ...`, which converts",
        )


def store_in_place(target: View, value: ArrayLike, name: str, where: object = True) -> None:
    """As an in-place operator or `out=` stores, refusing to drop a fraction or a sign."""
    check_cast_in_place(target, value, name)
    if isinstance(value, Array):  # an assignment would drop leading axes of one
        message = f"a {value.ndim}-d result cannot be stored in place in a {target.ndim}-d array"
        check(value.ndim <= target.ndim, ValueError, message)
    if where is not True:
        value = elementwise(
            lambda x, m, old: select(m, convert(x, target.type), old), value, where, target
        )
    Place(target, ..., name).set(value)


class Calls(Inlining):
    calling: object = ...  # the frame of the innermost call in progress

    def call(self, function: object, /, *args: object, **keywords: object) -> Any:
        outer, self.calling = self.calling, self.frame
        is_users = outer is not self.frame and not self.in_library()
        try:
            try:
                return self._dispatch(function, args, keywords)
            except (TypeError, ValueError, ArithmeticError, LookupError, AttributeError) as error:
                raise misuse(error, self.builder.at, self.in_library()) from error
        except Unsuited as error:
            if not is_users:
                raise
            owner = function.args if isinstance(function, partial) else ()
            raise unsuited((*owner, *args, *keywords.values()), self.builder.at) from error
        finally:
            self.calling = outer

    def _name_of(self, function: object) -> str:
        return name_of(function, _module_of(function), self.builder.at)

    def _dispatch(
        self, function: object, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        if isinstance(function, Closure):
            return self.inline(function, args, keywords)
        operands = (function, *args, *keywords.values())
        has_list = ListDisplay in map(type, args) or (self.has_cells and holds_list(operands))
        if (has_list or choice_in(operands)) and _is_primitive(function):
            if choice_in(operands):
                return each_case(partial(self._call_with, list(keywords)), *operands)
            if not macro_of(function):
                result = load("kdsl.library.arrays").call_on_lists(function, args, keywords)
                if result is not NotImplemented:
                    return result
        if isinstance(function, OpKind):
            if function.lanewise and any(isinstance(x, Array) for x in args):
                return elementwise(partial(apply_op, function, **keywords), *args)
            return apply_op(function, *args, **keywords)
        if macro := macro_of(function):
            return self.admit(macro.body(*args, **keywords), library=True)
        if isinstance(function, Type):
            return to_type(function, *args)
        if not callable(function):
            fail(f"{describe(function)} cannot be called", "check what this name holds here")
        if isinstance(function, Hashable) and (known := IMPLEMENTATIONS.get(function)):
            return self._implemented(function, known, args, keywords)
        owner = getattr(function, "__self__", None)
        if isinstance(owner, np.ufunc) or _broadcast_function(owner):
            if (name := getattr(function, "__name__", "")) in _UFUNC_METHODS:
                return self._foreign(getattr(np.ufunc, name), (owner, *args), keywords)
        if form := numba_form(function):
            return self.call(form, *args, **keywords)
        if (place := _place_of_out(function)) and ("out" in keywords or len(args) > place):
            return load("kdsl.library.arrays").call_into(function, place, args, keywords)
        if jitted := declared_by(function):
            return self._jitted(jitted, function, args, keywords)
        if isinstance(declared := form_of(function), Type):
            return elementwise(partial(as_declared, form=declared), *args)
        if unsupported := unsupported_decorator(function):
            decorator, way_out = unsupported
            fail(f"`{self._name_of(function)}` is a {decorator}, which kernels lack", way_out)
        if isinstance(function, type):
            return self._construct(function, args, keywords)
        if isinstance(function, partial):
            given = self.admit(function.args)
            bound = {name: self.admit(x) for name, x in function.keywords.items()}
            return self.call(function.func, *given, *args, **bound | keywords)
        if isinstance(function, MethodType) and isinstance(function.__self__, Aggregate):
            return function(*args, **keywords)
        if isinstance(function, MethodType) and function.__name__ == "_replace":
            return settle(function(*args, **keywords))
        if is_foreign(function):
            return self._foreign(function, args, keywords)
        if isinstance(function, MethodType):
            return self.call(function.__func__, function.__self__, *args, **keywords)
        if isinstance(function, FunctionType):
            if not self.in_library() and overloads_of(function):
                function = self._overloaded(function, args, keywords)
            return self.inline(self.closure_of(function), args, keywords)
        if isinstance(plain := getattr(function, "py_func", None), FunctionType):
            if getattr(function, "is_elementwise", False):
                return elementwise(partial(self.call, plain, **keywords), *args)
            return self.call(plain, *args, **keywords)
        if isinstance(method := type(function).__call__, FunctionType):
            return self.call(method, function, *args, **keywords)
        return self._foreign(function, args, keywords)

    def _overloaded(
        self, function: FunctionType, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> FunctionType:
        """Where Numba's code calls a stub, only the overload has ever run."""
        if self.frame.is_numbas and self.closure_of(function).scope.is_stub:
            return chosen_overload(function, args, keywords)
        at, name = self.builder.at, function.__name__
        way_out = "move the overload's code into the function"
        warn(f"`{name}` at {at} runs as written, not as Numba's overload; {way_out}", at)
        return function

    def _call_with(self, names: list[str], function: object, *values: object) -> object:
        count = len(values) - len(names)
        return self.call(function, *values[:count], **dict(zip(names, values[count:], strict=True)))

    def _jitted(
        self, jitted: Jitted, function: object, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        closure = replace(self.closure_of(jitted.function), jitted=jitted)
        if jitted.broadcasts or getattr(function, "is_elementwise", False):
            return elementwise(partial(self.call, closure, **keywords), *args)
        return self.inline(closure, args, keywords)

    def _implemented(
        self, function: Any, known: Implementation, args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> object:
        if "numba" in sys.modules:
            args, keywords = (
                tuple(map(as_numpy, args)),
                {k: as_numpy(x) for k, x in keywords.items()},
            )
        if isinstance(function, np.ufunc) and (keywords or len(args) != function.nin):
            return load("kdsl.library.arrays").call_ufunc(function, args, keywords)
        if known.out is not None and ("out" in keywords or len(args) > known.out):
            return load("kdsl.library.arrays").call_into(function, known.out, args, keywords)
        if known.loops and keywords.keys() & {"where", "initial"}:
            return load("kdsl.library.arrays").call_selecting(function, args, keywords)
        if any(map(is_complex, args)):
            form = load("kdsl.library.arrays").COMPLEX_FORMS.get(function)
            if form and (result := form(*args, **keywords)) is not NotImplemented:
                return result
        macro, given = macro_of(known.body), (*args, *keywords.values())
        traced = partial(macro.body if macro else partial(self.call, known.body), *args, **keywords)
        if known.loops:
            conditions = [each for x in given if isinstance(x, Lazy) for each in x.unbroadcast]
            return specialised(conditions, traced)
        if not (known.folds and is_static(given)):
            return traced()
        numeric = all(map(_is_numeric, args))
        # A NumPy scalar is traced, so that it gets the target's own arithmetic.
        if macro and numeric and any(isinstance(x, np.number) for x in args):
            return traced()
        if numeric and is_own_maths(function, args) and not self.in_library():
            return load("kdsl.library.arrays").folded(traced)
        try:
            result = self._run_now(function, args, keywords)
        except (ArithmeticError, ValueError):
            if not numeric:
                raise
            return traced()  # which never traps
        is_root = numeric and isinstance(result, complex) and function in (pow, operator.pow)
        return traced() if is_root else result

    def _construct(self, cls: type, args: tuple[Any, ...], keywords: dict[str, Any]) -> object:
        if issubclass(cls, np.generic):
            return to_type(type_of(cls), *args, **keywords)
        if issubclass(cls, Aggregate) or (issubclass(cls, tuple) and hasattr(cls, "_make")):
            return cls(*settle(args), **{name: settle(x) for name, x in keywords.items()})
        return self._foreign(cls, args, keywords)

    def _foreign(self, function: object, args: tuple[Any, ...], keywords: dict[str, Any]) -> object:
        package = _module_of(function).partition(".")[0]
        if package in _LIBRARY_PACKAGES and isinstance(function, Hashable):
            if found := load("kdsl.library.arrays").find(function):
                return self._implemented(function, found, args, keywords)
        known = is_static(args) and is_static(tuple(keywords.values()))
        if known and (_is_pure(function) or self.in_library()):
            return self._run_now(function, tuple(map(as_numpy, args)), keywords)
        name = self._name_of(function)
        fail(
            f"`{name}` cannot be called in a kernel{' on run-time values' * _is_pure(function)}",
            way_round(_module_of(function), name),
        )

    def _run_now(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> object:
        if _module_of(function) == "_operator":
            result = function(*args)
            is_list = ListDisplay in map(type, args) and function is not operator.getitem
            return ListDisplay(result) if is_list and type(result) is tuple else result
        with activated(None):
            result = function(*args, **keywords)
        if isinstance(result, np.ndarray):
            return lazy(constant_view(result)) if result.ndim else result[()]
        if isinstance(result, Iterator | MappingView):
            result = items(result)
        return ListDisplay(result) if isinstance(result, list) else self.admit(result)

    def closure_of(self, function: FunctionType) -> Closure:
        try:
            source = source_of(function)
        except CompileError as error:
            if not self.depth:
                raise
            raise CompileError(error.message, self.builder.at, error.help) from None
        code = function.__code__
        if code.co_flags & _SUSPENDS:
            fail(f"`{code.co_name}` is a generator", "return a tuple, or fill an array")
        names = code.co_varnames[: code.co_argcount][::-1]
        defaults = dict(zip(names, (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        return Closure(function, source, Scope.of(source.node), defaults)


def _is_numeric(x: object) -> bool:
    return isinstance(x, int | float | np.number | np.bool_)
