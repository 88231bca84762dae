; What running code needs from Python. Linked once, on first use.

declare i32 @timespec_get(ptr, i32)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @Py_BuildValue(ptr, ...)

@result.and.ticks = private constant [3 x i8] c"NL\00"

; Called after every fraction of a millisecond's work; nonzero means stop.
; The first call releases the GIL. Retaking it beside a busy thread costs 5 ms, so that happens
; only when the clock has ticked, every 2^27 ns. A worker thread only reads its job's status.
define $poll_convention i32 @kdsl_poll(ptr %context) #2 {
start:
  %time = alloca {i64, i64}
  %status.at = getelementptr %Context, ptr %context, i32 0, i32 $job_status
  %status = load ptr, ptr %status.at
  %caller = icmp eq ptr %status, null
  br i1 %caller, label %clock, label %worker
worker:
  %failed = load atomic i32, ptr %status monotonic, align 4
  ret i32 %failed
clock:
  call i32 @timespec_get(ptr %time, i32 1)
  %parts = load {i64, i64}, ptr %time
  %seconds = extractvalue {i64, i64} %parts, 0
  %nanoseconds = extractvalue {i64, i64} %parts, 1
  %coarse = shl i64 %seconds, 3
  %fine = lshr i64 %nanoseconds, 27
  %tick = or i64 %coarse, %fine
  %tick.at = getelementptr %Context, ptr %context, i32 0, i32 $tick
  %last = load i64, ptr %tick.at
  store i64 %tick, ptr %tick.at
  %thread.at = getelementptr %Context, ptr %context, i32 0, i32 $thread
  %thread = load ptr, ptr %thread.at
  %held = icmp eq ptr %thread, null
  br i1 %held, label %release, label %released
released:
  %same = icmp eq i64 %tick, %last
  br i1 %same, label %early, label %check
early:
  ret i32 0
check:
  call void @PyEval_RestoreThread(ptr %thread)
  %raised = call i32 @PyErr_CheckSignals()
  br label %release
release:
  %stop = phi i32 [0, %clock], [%raised, %check]
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %thread.at
  ret i32 %stop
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
