; For printf and for timed runs.

declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @Py_BuildValue(ptr, ...)
declare void @Py_DecRef(ptr)

@site.and.bits = private constant [3 x i8] c"iL\00"
@result.and.ticks = private constant [3 x i8] c"NL\00"

; Give the printer a printf's number and its value's bits; nonzero if that raised.
define i32 @kdsl_print(ptr %context, i32 %site, i64 %bits) #1 {
start:
  %thread.at = getelementptr %Context, ptr %context, i32 0, i32 $thread
  %thread = load ptr, ptr %thread.at
  %held = icmp eq ptr %thread, null
  br i1 %held, label %print, label %retake
retake:
  call void @PyEval_RestoreThread(ptr %thread)
  store ptr null, ptr %thread.at
  br label %print
print:
  %printer.at = getelementptr %Context, ptr %context, i32 0, i32 $printer
  %printer = load ptr, ptr %printer.at
  %none = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
      ptr %printer, ptr @site.and.bits, i32 %site, i64 %bits)
  call void @Py_DecRef(ptr %none)
  %raised = icmp eq ptr %none, null
  %status = sext i1 %raised to i32
  ret i32 %status
}

; timed(function, *arguments) gives the call's result, and how far the cycle counter moved.
define ptr @kdsl_timed(ptr %self, ptr %args, i64 %count, ptr %keywords) #1 {
  %function = load ptr, ptr %args
  %rest = getelementptr ptr, ptr %args, i64 1
  %fewer = sub i64 %count, 1
  %before = call i64 $counter()
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %rest, i64 %fewer, ptr null)
  %after = call i64 $counter()
  %ticks = sub i64 %after, %before
  %pair = call ptr (ptr, ...) @Py_BuildValue(ptr @result.and.ticks, ptr %result, i64 %ticks)
  ret ptr %pair
}
