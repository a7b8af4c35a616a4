# Sourced by `build` and `check`. It has Cargo compile QuickJS's C for WASI with Debian's clang-19, llvm-19 and wasi-libc.
export RQUICKJS_SYS_NO_WASI_SDK=1
export CC_wasm32_wasip2=${CC_wasm32_wasip2:-clang-19}
export AR_wasm32_wasip2=${AR_wasm32_wasip2:-llvm-ar-19}
export CFLAGS_wasm32_wasip2="-isystem ${WASI_INCLUDE:-/usr/include/wasm32-wasi} -mnontrapping-fptoint -ffile-prefix-map=$target=target"
