use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Call, Function, Outcome, describe, yaml};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("base64decode", 1..=1, |call| {
        let bytes = STANDARD.decode(call.text(0)?.replace(['\r', '\n'], "")).map_err(describe)?;
        String::from_utf8(bytes).map(Value::from).map_err(|_| "the result is not UTF-8 text".into())
    }),
    Function("base64encode", 1..=1, |call| Ok(STANDARD.encode(&*call.text(0)?).into())),
    Function("csvdecode", 1..=1, csvdecode),
    Function("jsondecode", 1..=1, |call| {
        let text = call.text(0)?;
        call.budget.spend(8 * text.len())?;
        Ok((&serde_json::from_str::<serde_json::Value>(&text).map_err(describe)?).into())
    }),
    Function("jsonencode", 1..=1, |call| Ok(json_text(&call.args[0]).into())),
    Function("urlencode", 1..=1, |call| {
        const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
        Ok(utf8_percent_encode(&call.text(0)?, RESERVED).to_string().replace("%20", "+").into())
    }),
    Function("yamldecode", 1..=1, |call| yaml::decode(&call.text(0)?, call.budget)),
    Function("yamlencode", 1..=1, |call| Ok(yaml::encode(&call.args[0]).into())),
];

pub(super) fn json_text(value: &Value) -> String {
    troupe_model::go::html_safe(value.to_json().to_string())
}

fn csvdecode(call: &Call<'_>) -> Outcome {
    let text = call.text(0)?;
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let names = reader.headers().map_err(describe)?.clone();
    let row = |record: csv::Result<csv::StringRecord>| {
        let record = record.map_err(describe)?;
        let row = Value::map(names.iter().map(str::to_owned).zip(record.iter().map(Value::from)));
        call.budget.spend(row.weight()).map(|()| row)
    };
    reader.records().map(row).collect::<Result<Vec<_>, _>>().map(Value::list)
}
