//! Lets this package's programs find a RocksDB from `ROCKSDB_LIB_DIR` with no library path. Cargo passes a link
//! argument on to no dependent, so each package that links RocksDB into a program runs this script.

fn main() {
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(folder) = std::env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
