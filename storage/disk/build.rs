//! When RocksDB is linked from a prebuilt folder, adds what that build needs from the same folder.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    println!("cargo::rerun-if-env-changed=ROCKSDB_STATIC");
    let Ok(folder) = std::env::var("ROCKSDB_LIB_DIR") else { return };
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    if std::env::var_os("ROCKSDB_STATIC").is_some() {
        for compressor in ["liblz4.so.1", "libsnappy.so.1", "libz.so.1", "libzstd.so.1"] {
            println!("cargo::rustc-link-lib=dylib:+verbatim={compressor}");
        }
    }
}
