//! Gives each operator a symbol of its own, so that a C linker keeps only those that are named.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use arenite_runtime::firmware::c_symbol;
use arenite_runtime::{DType, ops};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut source, mut all, mut count) = (String::new(), String::new(), 0);
    for operator in ops::ALL.iter().copied().flatten() {
        let (symbol, name) = (String::from_iter(c_symbol(operator)), operator.name());
        let value = format!("operator({name:?}).stripped({name:?})");
        writeln!(source, "#[unsafe(no_mangle)] static {symbol}: Operator = {value};")?;
        write!(all, "Some(&{symbol}), ")?;
        count += 1;
    }
    let list = format!("[Option<&Operator>; {count} + 1] = [{all}None]");
    writeln!(source, "#[unsafe(no_mangle)] static arenite_all_operators: {list};")?;
    for dtype in DType::ALL {
        writeln!(source, "mark_if_linked!({dtype:?}, arenite_library_with_{});", dtype.name())?;
    }
    fs::write(Path::new(&env::var("OUT_DIR")?).join("operators.rs"), source)?;
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
