//! What the linker needs to know beyond the crates.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // When RocksDB is linked from a prebuilt folder, the binary must find it there at run time.
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    if let Ok(folder) = env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }

    println!("cargo::rerun-if-changed=link-order.txt");
    let setting = |name| env::var(name).unwrap_or_default();
    // mold and gold cannot read such a script.
    let has_usual_linker = !setting("CARGO_ENCODED_RUSTFLAGS").contains("fuse-ld");
    if setting("PROFILE") == "release" && has_usual_linker {
        let script = Path::new(&setting("OUT_DIR")).join("order.ld");
        fs::write(&script, linker_script(&fs::read_to_string("link-order.txt")?))?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}

/// Puts the functions that begin with these names side by side. The kernel maps code 64 KB at a time, so if they lay
/// scattered, an agent would hold nearly all of the binary. A name that matches nothing does no harm.
///
/// A Rust name ends in a hash, which tells the instances of a generic apart, and changes with the compiler and the
/// dependencies. So the names are given a second time without it.
fn linker_script(list: &str) -> String {
    let names = || list.lines().filter(|line| !line.starts_with('#'));
    let mut stems: Vec<_> = names().filter_map(|name| Some(name.rsplit_once("*h")?.0)).collect();
    stems.dedup();
    let sections = names().chain(stems).map(|name| format!("*(.text.{name}* .text.unlikely.{name}*)\n"));
    format!(
        "SECTIONS {{ .text.used : {{\n*(.text.startup*)\n{}}} }} INSERT BEFORE .text;\n",
        sections.collect::<String>()
    )
}
