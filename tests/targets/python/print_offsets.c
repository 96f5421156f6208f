/* Prints the rows of runtime/python/offsets.def as one version's own headers have them. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>

#define SINCE(minor) (PY_MINOR_VERSION >= (minor))

#include <frameobject.h>
#include <internal/pycore_pystate.h>
#if SINCE(9)
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if SINCE(11)
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if SINCE(14)
#include <internal/pycore_interpframe.h>
#endif

#define VALUE(name, value) printf("%s %ld\n", #name, (long)(value))
#define FIELD(name, type, member) VALUE(name, offsetof(type, member))
#define PUBLISHED(name, member) VALUE(published_##name, offsetof(_Py_DebugOffsets, member))

static void print_states(void)
{
    FIELD(runtime_interpreters, _PyRuntimeState, interpreters.head);
    FIELD(interpreter_next, PyInterpreterState, next);
#if SINCE(11)
    FIELD(interpreter_threads, PyInterpreterState, threads.head);
#else
    FIELD(interpreter_threads, PyInterpreterState, tstate_head);
#endif
#if SINCE(12)
    FIELD(interpreter_modules, PyInterpreterState, imports.modules);
#else
    FIELD(interpreter_modules, PyInterpreterState, modules);
#endif
    FIELD(thread_next, PyThreadState, next);
    FIELD(thread_interpreter, PyThreadState, interp);
    FIELD(thread_pthread, PyThreadState, thread_id);
#if SINCE(13)
    FIELD(thread_frame, PyThreadState, current_frame);
#elif SINCE(11)
    FIELD(thread_frame, PyThreadState, cframe);
    FIELD(cframe_frame, _PyCFrame, current_frame);
    FIELD(cframe_previous, _PyCFrame, previous);
#else
    FIELD(thread_frame, PyThreadState, frame);
#endif
}

static void print_frame(void)
{
#if SINCE(11)
    FIELD(frame_previous, _PyInterpreterFrame, previous);
    FIELD(frame_globals, _PyInterpreterFrame, f_globals);
    FIELD(frame_owner, _PyInterpreterFrame, owner);
    FIELD(frame_locals, _PyInterpreterFrame, localsplus);
#else
    FIELD(frame_previous, PyFrameObject, f_back);
    FIELD(frame_globals, PyFrameObject, f_globals);
    FIELD(frame_locals, PyFrameObject, f_localsplus);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
#endif
#if PY_MINOR_VERSION == 10
    FIELD(frame_state, PyFrameObject, f_stackdepth);
#elif !SINCE(10)
    FIELD(frame_state, PyFrameObject, f_executing);
#endif
#if SINCE(13)
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#elif SINCE(11)
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(frame_is_entry, _PyInterpreterFrame, is_entry);
#endif
#if SINCE(14) && defined(Py_GIL_DISABLED)
    FIELD(frame_bytecode_copy, _PyInterpreterFrame, tlbc_index);
    FIELD(code_bytecode_copies, PyCodeObject, co_tlbc);
#endif
}

static void print_code(void)
{
    FIELD(code_file, PyCodeObject, co_filename);
    FIELD(code_first_line, PyCodeObject, co_firstlineno);
#if SINCE(11)
    FIELD(code_name, PyCodeObject, co_qualname);
    FIELD(code_local_names, PyCodeObject, co_localsplusnames);
    FIELD(code_first_traceable, PyCodeObject, _co_firsttraceable);
    FIELD(code_bytecode, PyCodeObject, co_code_adaptive);
#else
    FIELD(code_name, PyCodeObject, co_name);
    FIELD(code_local_names, PyCodeObject, co_varnames);
    FIELD(code_bytecode, PyCodeObject, co_code);
#endif
#if SINCE(10)
    FIELD(code_lines, PyCodeObject, co_linetable);
#else
    FIELD(code_lines, PyCodeObject, co_lnotab);
#endif
#if SINCE(12)
    FIELD(code_version, PyCodeObject, co_version);
#endif
}

static void print_objects(void)
{
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_size, PyVarObject, ob_size);
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_basic_size, PyTypeObject, tp_basicsize);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_methods, PyTypeObject, tp_methods);
    FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
    FIELD(type_shared_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(tuple_items, PyTupleObject, ob_item);
    FIELD(bytes_data, PyBytesObject, ob_sval);
    FIELD(string_state, PyASCIIObject, state);
    VALUE(string_ascii_data, sizeof(PyASCIIObject));
    VALUE(string_data, sizeof(PyCompactUnicodeObject));
    PyASCIIObject string = {.state.kind = 1};
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    VALUE(string_kind_bit, __builtin_ctz(state));
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
#if SINCE(11)
    FIELD(keys_count, PyDictKeysObject, dk_nentries);
    FIELD(keys_indices, PyDictKeysObject, dk_indices);
    FIELD(values_items, PyDictValues, values);
#endif
#if PY_MINOR_VERSION == 12
    PyObject *object = (PyObject *)(&string + 1);
    VALUE(managed_dict_before, (char *)object - (char *)_PyObject_DictOrValuesPointer(object));
#elif SINCE(11)
    VALUE(managed_dict_before, -MANAGED_DICT_OFFSET);
#endif
}

static void print_waits(void)
{
#if SINCE(12)
#if SINCE(14)
    static const PyThreadState holder = {.holds_gil = 1};
#elif SINCE(13)
    static const PyThreadState holder = {._status.holds_gil = 1};
#else
    /* Set just after the GIL is taken, and cleared just before it is released. */
    static const PyThreadState holder = {._status.active = 1};
#endif
    size_t bit = 0;
    while (!(((const unsigned char *)&holder)[bit / 8] >> bit % 8 & 1))
        bit++;
    VALUE(thread_gil_bit, bit);
    FIELD(interpreter_gil, PyInterpreterState, ceval.gil);
#else
    FIELD(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
    FIELD(gil_holder, struct _gil_runtime_state, last_holder);
#if SINCE(11)
    FIELD(coroutine_state, PyCoroObject, cr_frame_state);
    FIELD(coroutine_frame, PyCoroObject, cr_iframe);
#endif
#if SINCE(14)
    FIELD(frame_stack_top, _PyInterpreterFrame, stackpointer);
    FIELD(thread_tasks, _PyThreadStateImpl, asyncio_tasks_head);
#elif SINCE(11)
    FIELD(frame_stack_top, _PyInterpreterFrame, stacktop);
#endif
}

static void print_published(void)
{
#if SINCE(13)
    PUBLISHED(interpreter_gil, interpreter_state.ceval_gil);
    PUBLISHED(runtime_interpreters, runtime_state.interpreters_head);
    PUBLISHED(interpreter_next, interpreter_state.next);
    PUBLISHED(interpreter_threads, interpreter_state.threads_head);
    PUBLISHED(interpreter_modules, interpreter_state.imports_modules);
    PUBLISHED(thread_next, thread_state.next);
    PUBLISHED(thread_interpreter, thread_state.interp);
    PUBLISHED(thread_pthread, thread_state.thread_id);
    PUBLISHED(thread_frame, thread_state.current_frame);
    PUBLISHED(frame_previous, interpreter_frame.previous);
    PUBLISHED(frame_code, interpreter_frame.executable);
    PUBLISHED(frame_instruction, interpreter_frame.instr_ptr);
    PUBLISHED(frame_owner, interpreter_frame.owner);
    PUBLISHED(frame_locals, interpreter_frame.localsplus);
    PUBLISHED(code_name, code_object.qualname);
    PUBLISHED(code_file, code_object.filename);
    PUBLISHED(code_lines, code_object.linetable);
    PUBLISHED(code_first_line, code_object.firstlineno);
    PUBLISHED(code_local_names, code_object.localsplusnames);
    PUBLISHED(code_bytecode, code_object.co_code_adaptive);
#endif
}

int main(void)
{
    print_states();
    print_frame();
    print_code();
    print_objects();
    print_waits();
    print_published();
}
