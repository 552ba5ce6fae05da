use std::error::Error;
use std::path::Path;
use std::{env, fs};

use arenite::Embedding;
use arenite::emitter::{Bank, Stream, Target};

fn main() -> Result<(), Box<dyn Error>> {
    let mut state = Bank::new("state", 64);
    state.state = true;

    let mut embedding = Embedding::new("../../sample/digits.pt2");
    embedding.options.banks = vec![state];
    embedding.sections.insert("state".into(), ".kept".into());
    embedding.ram_bytes = Some(10 * 1024);
    embedding.spare_percent = 10;
    embedding.build("digits.rs");

    let mut stripes = Embedding::new("../models/stripes.pt2");
    stripes.options.stream = Some(Stream::Feed { axis: 2, rows: 2 });
    stripes.build("stripes.rs");
    Embedding::new("../models/whistles.pt2").build("whistles.rs");

    // What `update` pretends to have downloaded.
    let save = |embedding: &Embedding, file| -> Result<(), Box<dyn Error>> {
        let path = Path::new(&env::var("OUT_DIR")?).join(file);
        Ok(fs::write(path, embedding.prepare()?.program())?)
    };
    embedding.ram_bytes = None;
    save(&embedding, "good.pte")?;
    embedding.options.target = Target::Portable;
    (embedding.options.planning.reuse, embedding.options.planning.in_place) = (false, false);
    save(&embedding, "large.pte")?;
    save(&Embedding::new("../../tests/fixtures/exports/products/model.pt2"), "other.pte")?;
    save(&Embedding::new("../../tests/fixtures/forms/fixed_integer/model.pt2"), "small.pte")?;

    println!("cargo::rustc-link-search={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rustc-link-arg=-Tlink.x");
    println!("cargo::rerun-if-changed=memory.x");
    Ok(())
}
