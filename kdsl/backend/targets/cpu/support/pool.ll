; The thread pool. A caller publishes a job and offers some seats; each thread that takes one
; claims runs of trips until none is left. The caller works too, so it never waits for a thread
; that has not woken. A caller that finds the pool in use runs its loop alone.

%Job = type {ptr, ptr, i64, i64}  ; the loop's body, its environment, its trips, trips a claim

@job = internal global %Job zeroinitializer, align 64
@claimed = internal global i64 0, align 64
@status = internal global i32 0, align 64
@seats = internal global i64 0, align 64
@finished = internal global i64 0, align 64
@busy = internal global i32 0, align 64
@workers = internal global i64 0
@mutex = internal global [128 x i8] zeroinitializer, align 64
@wake = internal global [128 x i8] zeroinitializer, align 64

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare $poll_convention i32 @kdsl_poll(ptr)

; Run on loading, and in the child of a fork, which has none of the threads.
define void @kdsl_reset_pool() #0 {
  store i64 0, ptr @seats
  store i64 0, ptr @workers
  store i32 0, ptr @busy
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wake, ptr null)
  ret void
}

define internal void @work(ptr %context) #0 {
start:
  %job = load %Job, ptr @job
  %body = extractvalue %Job %job, 0
  %environment = extractvalue %Job %job, 1
  %trips = extractvalue %Job %job, 2
  %grain = extractvalue %Job %job, 3
  br label %claim
claim:
  %first = atomicrmw add ptr @claimed, i64 %grain monotonic
  %stopped = load atomic i32, ptr @status monotonic, align 4
  %sound = icmp eq i32 %stopped, 0
  %left = icmp ult i64 %first, %trips
  %go = and i1 %sound, %left
  br i1 %go, label %run, label %end
run:
  %past = add i64 %first, %grain
  %last = call i64 @llvm.umin.i64(i64 %past, i64 %trips)
  %result = call i32 %body(ptr %context, ptr %environment, i64 %first, i64 %last)
  %ok = icmp eq i32 %result, 0
  br i1 %ok, label %claim, label %fail
fail:
  cmpxchg ptr @status, i32 0, i32 %result monotonic monotonic
  br label %end
end:
  ret void
}

define internal ptr @worker(ptr %unused) #0 {
start:
  %context = alloca %Context
  store %Context zeroinitializer, ptr %context
  %status.at = getelementptr %Context, ptr %context, i32 0, i32 $job_status
  store ptr @status, ptr %status.at
  br label %look
look:
  %patience = phi i32 [0, %start], [0, %seated], [0, %take], [%waited, %yield], [0, %woken]
  %free = load atomic i64, ptr @seats monotonic, align 8
  %none = icmp eq i64 %free, 0
  br i1 %none, label %yield, label %take
take:
  %fewer = sub i64 %free, 1
  %swap = cmpxchg ptr @seats, i64 %free, i64 %fewer acquire monotonic
  %won = extractvalue {i64, i1} %swap, 1
  br i1 %won, label %seated, label %look
seated:
  call void @work(ptr %context)
  atomicrmw add ptr @finished, i64 1 release
  br label %look
yield:  ; loops often come in quick succession, so stay awake a little
  call i32 @sched_yield()
  %waited = add i32 %patience, 1
  %tired = icmp eq i32 %waited, 200
  br i1 %tired, label %sleep, label %look
sleep:
  call i32 @pthread_mutex_lock(ptr @mutex)
  br label %doze
doze:
  %offered = load atomic i64, ptr @seats monotonic, align 8
  %still.none = icmp eq i64 %offered, 0
  br i1 %still.none, label %wait, label %woken
wait:
  call i32 @pthread_cond_wait(ptr @wake, ptr @mutex)
  br label %doze
woken:
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %look
}

; Run trips 0 to `trips` - 1, where `body(context, environment, first, past)` runs some of them.
define i32 @kdsl_launch(ptr %context, ptr %body, ptr %environment, i64 %trips, i64 %threads) #0 {
start:
  %handle = alloca ptr
  %team = call i64 @llvm.smin.i64(i64 %trips, i64 %threads)
  %helpers = sub i64 %team, 1
  %shared = icmp sgt i64 %helpers, 0
  br i1 %shared, label %acquire, label %alone
acquire:
  %was.busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %mine = icmp eq i32 %was.busy, 0
  br i1 %mine, label %count, label %alone
alone:
  %result = call i32 %body(ptr %context, ptr %environment, i64 0, i64 %trips)
  ret i32 %result
count:
  %have = load i64, ptr @workers
  %enough = icmp sge i64 %have, %helpers
  br i1 %enough, label %publish, label %spawn
spawn:
  %error = call i32 @pthread_create(ptr %handle, ptr null, ptr @worker, ptr null)
  %started = icmp eq i32 %error, 0
  br i1 %started, label %counted, label %publish
counted:
  %more = add i64 %have, 1
  store i64 %more, ptr @workers
  br label %count
publish:
  %claims = mul i64 %team, 128
  %share = udiv i64 %trips, %claims
  %grain = add i64 %share, 1
  %job.1 = insertvalue %Job poison, ptr %body, 0
  %job.2 = insertvalue %Job %job.1, ptr %environment, 1
  %job.3 = insertvalue %Job %job.2, i64 %trips, 2
  %job = insertvalue %Job %job.3, i64 %grain, 3
  store %Job %job, ptr @job
  store i64 0, ptr @claimed
  store i64 0, ptr @finished
  store i32 0, ptr @status
  call i32 @pthread_mutex_lock(ptr @mutex)
  store atomic i64 %helpers, ptr @seats release, align 8
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr @wake)
  call void @work(ptr %context)
  %empty = atomicrmw xchg ptr @seats, i64 0 monotonic
  %joined = sub i64 %helpers, %empty
  br label %join
join:
  %patience = phi i64 [0, %publish], [%waited, %yield], [%waited, %interrupt]
  %waited = add i64 %patience, 1
  %back = load atomic i64, ptr @finished acquire, align 8
  %all = icmp eq i64 %back, %joined
  br i1 %all, label %end, label %pause
pause:
  %brief = icmp ult i64 %waited, 2000
  br i1 %brief, label %yield, label %nap
yield:
  call i32 @sched_yield()
  br label %join
nap:
  call i32 @usleep(i32 50)
  %stopping = load atomic i32, ptr @status monotonic, align 4
  %listening = icmp eq i32 %stopping, 0
  br i1 %listening, label %listen, label %yield
listen:
  %signal = call $poll_convention i32 @kdsl_poll(ptr %context)
  %quiet = icmp eq i32 %signal, 0
  br i1 %quiet, label %yield, label %interrupt
interrupt:
  store atomic i32 $interrupted, ptr @status monotonic, align 4
  br label %join
end:
  %status = load i32, ptr @status
  store atomic i32 0, ptr @busy release, align 4
  ret i32 %status
}
