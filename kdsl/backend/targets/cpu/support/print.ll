declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)

@site.and.bits = private constant [3 x i8] c"iL\00"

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
