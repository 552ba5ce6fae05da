use arenite_planner::pack::{self, Budget, Buffer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{BufferTable, cells};

fn written(table: &BufferTable, offsets: &[u64]) -> String {
    let mut out = Vec::new();
    table.write(offsets, &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn complaint(text: &str) -> String {
    let solve = |table: BufferTable| {
        pack::minimize(table.buffers(), Budget::NONE).map_err(|error| table.locate(error))
    };
    BufferTable::parse(text.as_bytes()).and_then(solve).unwrap_err().to_string()
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let plain = "id,lower,upper,size\né,0,3,1024\nb,2,5,16\n";
    let utf16 = format!("\u{feff}{}", plain.replace(',', "\t"));
    let forms: [Vec<u8>; 11] = [
        plain.into(),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")).into(),
        plain.replace('\n', "\r").into(),
        format!("sep=;\n{}", plain.replace(',', ";")).into(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        b"id,lower,upper,size\n\xe9,0,3,1024\nb,2,5,16".into(),
        "\"ID\",\"Lower\",\"UPPER\",\"Size\"\n\"é\",\"0\",\"3\",\"1,024\"\nb,2.0,5,16\n".into(),
        "My model,,,\n\n id , lower , upper , size ,\n,,,\né, 0, 3, 1024,\n\n# note\nb,2,5,16\n"
            .into(),
        "Size,Buffer ID,start,end\n1024,é,0,2\n16,b,2,4\n".into(),
        "buffer,begin,upper,size\né,0,3,0x400\nb,2,5,16\n".into(),
        ",id,lower,upper,size\n0,é,0,3,1024\n1,b,2,5,16\n".into(),
    ];
    for form in forms {
        let table = BufferTable::parse(&form).unwrap();
        assert_eq!(
            written(&table, &[0, 1024]),
            "id,lower,upper,size,offset\né,0,3,1024,0\nb,2,5,16,1024\n"
        );
    }
}

#[test]
fn optional_columns_are_read_and_written_back() {
    let text = "id,start,end,size,offset,note,gaps,hint,alignment\n\
                \"a,1\",0,9,64,32,keep me,2-3 6-6@8:16,-1.0,16\n\
                #b,0,0,8,,,,40\n";
    let table = BufferTable::parse(text.as_bytes()).unwrap();
    let a = Buffer::new(0..10, 64).aligned(16).pinned(32).with_gap(2..4).with_window(6..7, 8..16);
    assert_eq!(table.buffers(), [a, Buffer::new(0..1, 8).hinted(40)]);
    assert_eq!(
        written(&table, &[32, 0]),
        "id,lower,upper,size,alignment,hint,gaps,offset,note\n\
         \"a,1\",0,10,64,16,-1,2-4 6-7@8:16,32,keep me\n\
         #b,0,1,8,1,40,,0,\n"
    );
}

#[test]
fn a_number_is_read_only_if_it_has_one_meaning() {
    let read = [
        "1048576",
        "+1048576",
        "1,048,576.00",
        "1.048.576",
        "1\u{a0}048\u{a0}576,0",
        "1048576.000",
        "1.04857600e+06",
    ];
    for cell in read {
        assert_eq!(cells::number(cell, b';'), Ok(1 << 20), "{cell}");
    }
    let refused = [
        "1.024", "1.000", "1,024", "1.5", "1.05E+06", "1.25e1", "-4", "4 KB", "1 2", "1,02,4", ".",
        "0x",
    ];
    for cell in refused {
        assert!(cells::number(cell, b';').is_err(), "{cell}");
    }
    assert!(cells::number("18446744073709551616", b',').unwrap_err().contains("2^64"));
}

#[test]
fn an_error_names_the_line_and_the_value() {
    let cases = [
        ("a,0,1,x", r#"line 4: `size` is "x"; write a whole number"#),
        ("a,0,,8", "line 4: `upper` is empty"),
        ("a,0,1,8,2-Mar", r#"line 4: `gaps` is "2-Mar"; write gaps like"#),
        ("a,0,1,8,,,9", r#"line 4: "9" lies beyond the last column"#),
        ("z,0,1,8", r#"line 4: the id "z" is already used on line 2"#),
        ("a,0,1,8,\"\nb,0,1,8", "line 4: a quote is never closed"),
        ("a,0,1,8,,-2", r#"line 4: `offset` is "-2""#),
        ("a,3,1,8", r#"line 4: buffer "a" ends before it starts"#),
        ("a,1,3,8,,4", r#"line 4: at step 1, the `offset` of "a" makes it overlap "z" of line 2"#),
    ];
    for (row, expected) in cases {
        for newline in ["\n", "\r\n", "\r"] {
            let text = format!("id,lower,upper,size,gaps,offset\nz,0,2,8,,0\n\n{row}\n");
            let message = complaint(&text.replace('\n', newline));
            assert!(message.starts_with(expected), "{message}");
        }
    }
}

#[test]
fn a_row_of_sums_is_not_taken_for_a_buffer() {
    let rows = "id,lower,upper,size\na,1,3,8\nb,2,4,8\n";
    assert!(
        complaint(&format!("{rows}Total,3,7,16")).starts_with(r#"line 4: "Total" holds the sums"#)
    );
    assert!(BufferTable::parse(format!("{rows}sum,4,7,16").as_bytes()).is_ok());
}

#[test]
fn a_bad_header_is_explained() {
    assert!(
        complaint("title\nid;lower;size\n").starts_with("line 2: the header has no `upper` column")
    );
    assert!(complaint("id,lower,upper,End,size\n").contains(r#""upper" and "End" mean the same"#));
    for text in ["", "a,0,1,8\n"] {
        assert!(complaint(text).starts_with("found no header"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_rows_give_an_error_or_a_solution_that_reads_back(
        rows in "([a-z#\"é]{1,2},[0-3],[3-9],([0-9]{1,2}|[0-9.,'x e]{1,5}|[0-9]{19,20}),([1-4]-[3-5](@[0-3]:[2-9])?)?[\r\n]){0,3}",
    ) {
        let Ok(table) = BufferTable::parse(format!("id,lower,end,size,gaps\n{rows}").as_bytes()) else { return Ok(()) };
        let Ok(packing) = pack::minimize(table.buffers(), Budget::DEFAULT) else { return Ok(()) };
        let again = BufferTable::parse(written(&table, &packing.offsets).as_bytes()).unwrap();
        prop_assert!(again.ids().eq(table.ids()));
        prop_assert_eq!(pack::validate(again.buffers(), &packing.offsets), Ok(packing.height));
    }
}
