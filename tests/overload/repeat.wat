;; `repeat FIRST ITEM LAST COUNT` prints FIRST, then ITEM that many times, then LAST.
;;
;; It makes a large output with next to no memory of its own, so a server's peak memory is the host's.
(module
  (import "wasi_snapshot_preview1" "args_get" (func $args_get (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))

  ;; At 0 lies the vector for `fd_write`, at 8 its result, at 16 the list of arguments, and at 64 their text.
  (memory (export "memory") 1)

  (func $argument (param $index i32) (result i32)
    (i32.load offset=16 (i32.mul (local.get $index) (i32.const 4))))

  ;; An argument ends with a NUL, just before the next begins.
  (func $print (param $index i32)
    (local $start i32)
    (local $end i32)
    (local.set $start (call $argument (local.get $index)))
    (local.set $end (i32.sub (call $argument (i32.add (local.get $index) (i32.const 1))) (i32.const 1)))
    (loop $rest
      (i32.store (i32.const 0) (local.get $start))
      (i32.store (i32.const 4) (i32.sub (local.get $end) (local.get $start)))
      (if (call $fd_write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8))
        (then unreachable))
      (local.set $start (i32.add (local.get $start) (i32.load (i32.const 8))))
      (br_if $rest (i32.lt_u (local.get $start) (local.get $end)))))

  (func $parse_number (param $text i32) (result i32)
    (local $number i32)
    (loop $digits
      (local.set $number
        (i32.add
          (i32.mul (local.get $number) (i32.const 10))
          (i32.sub (i32.load8_u (local.get $text)) (i32.const 0x30))))
      (local.set $text (i32.add (local.get $text) (i32.const 1)))
      (br_if $digits (i32.load8_u (local.get $text))))
    (local.get $number))

  (func (export "_start")
    (local $count i32)
    (drop (call $args_get (i32.const 16) (i32.const 64)))
    (local.set $count (call $parse_number (call $argument (i32.const 4))))
    (call $print (i32.const 1))
    (loop $items
      (if (local.get $count)
        (then
          (call $print (i32.const 2))
          (local.set $count (i32.sub (local.get $count) (i32.const 1)))
          (br $items))))
    (call $print (i32.const 3))))
