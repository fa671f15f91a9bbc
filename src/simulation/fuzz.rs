//! Mutated input for the parsers that are written here. None may panic, whatever it is given.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use reqwest::header::HeaderMap;
use rienda_actors::job::JobId;
use rienda_actors::time::Timestamp;

use crate::config::Config;
use crate::intake::rows::{self, Format, Reading};
use crate::intake::webhook::{Delivery, Hook};
use crate::models::{self, Api, Said, Scanner};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const SPLINTERS: &str = "\" , ; \t \n \r \0 { } [ ] : null true {} [] \"\" -1 0 1e308 18446744073709551615 . ñ \u{feff} {{ }} ${ \\ = ms 9999999999h";

fn mutate(samples: &[&str], rng: &mut StdRng) -> Vec<u8> {
    let (mut bytes, splinters) =
        (samples.choose(rng).unwrap().as_bytes().to_vec(), SPLINTERS.split(' ').collect::<Vec<_>>());
    for _ in 0..rng.random_range(1..4) {
        let from = rng.random_range(0..=bytes.len());
        let to = rng.random_range(from..=bytes.len().min(from + 12));
        let donor = samples.choose(rng).unwrap().as_bytes();
        let piece = match rng.random_range(0..4) {
            0 => vec![rng.random()],
            1 => donor.iter().skip(rng.random_range(0..donor.len())).take(rng.random_range(0..40)).copied().collect(),
            _ => splinters.choose(rng).unwrap().as_bytes().to_vec(),
        };
        bytes.splice(from..to, piece);
    }
    bytes
}

/// Runs a few hundred inputs, and then goes on for `$FUZZ_SECONDS`. `parse` says whether it accepted one.
fn fuzz(samples: &[&str], parse: impl Fn(&[u8], &mut StdRng) -> bool) {
    let until = Instant::now()
        + Duration::from_secs(std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap()));
    let (mut accepted, mut tried) = (0, 0);
    while tried < 300 || Instant::now() < until {
        let mut rng = StdRng::seed_from_u64(tried);
        let input = mutate(samples, &mut rng);
        let parsing = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| parse(&input, &mut rng)));
        accepted += u64::from(parsing.unwrap_or_else(|_| panic!("input {tried}: {}", input.escape_ascii())));
        tried += 1;
    }
    println!("{accepted} of {tried} inputs were accepted");
    assert!(0 < accepted && accepted < tried, "the mutations must reach both verdicts");
}

#[test]
fn rows_survive_any_file() {
    let samples = [
        "Title\n\norder;note\r\n\"a;b\";x\r\n7;\"q\"\"\"\r\n",
        "order, note\na, \"b, c\"\n",
        "{\"order\": 1}\n[2]\n",
        "[{\"order\": \"a\"},\n 2]",
    ];
    fuzz(&samples, |input, rng| {
        let needed: BTreeSet<_> = rng.random::<bool>().then(|| "order".to_owned()).into_iter().collect();
        let format = *[Format::Json, Format::Table, Format::Unknown].choose(rng).unwrap();
        let encoding = *[None, None, Some(encoding_rs::WINDOWS_1252), Some(encoding_rs::UTF_16LE)].choose(rng).unwrap();
        let read = rows::read(input, Reading { format, encoding, needed: &needed, every_row: false }, &mut |_| Ok(()));
        read.inspect_err(|why| assert!(why.starts_with("line "), "{why}")).is_ok()
    });
}

#[test]
fn wires_rules_waits_and_streams_survive_any_response() {
    let samples = [
        r#"{"choices":[{"message":{"content":"a","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{}"}}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":1}}"#,
        r#"{"content":[{"type":"tool_use","id":"1","name":"f","input":{}}],"stop_reason":"tool_use","usage":{"input_tokens":1,"output_tokens":2}}"#,
        r#"{"candidates":[{"content":{"parts":[{"functionCall":{"name":"f"}}]},"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":1}}"#,
        r#"{"status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"a"}]}],"usage":{"input_tokens":1}}"#,
        r#"{"error":{"code":429,"message":"Limit 7, Used 0, Requested 9. Try again in 7m12.5s","details":[{"retryDelay":"3s"}]}}"#,
    ];
    let values = ["1", "6m0s", "1770512400000", "2027-01-15T08:00:09Z", "Thu, 26 Nov 2026 12:01:30 GMT"];
    let names = [
        "retry-after",
        "retry-after-ms",
        "date",
        "x-ratelimit-limit-tokens",
        "x-ratelimit-remaining-tokens",
        "x-ratelimit-reset-tokens",
    ];
    fuzz(&samples, |input, rng| {
        let header = |name| crate::http::header(name, &String::from_utf8_lossy(&mutate(&values, rng))).ok();
        let (headers, status) =
            (names.into_iter().filter_map(header).collect(), *[200, 200, 400, 429, 503].choose(rng).unwrap());
        let api = Api::real().choose(rng).unwrap();
        let calls = vec![("f".into(), serde_json::json!({"a": 1}))];
        let body = api.wire().imitate(&Said { text: Some("hello".into()), calls, usage: Default::default() });
        let stream = mutate(&[&models::events_of(api, &body, 4).concat()], rng);
        let (mut scanner, mut assembly) = (Scanner::default(), api.assembly());
        for piece in [&stream, &b"data: "[..], input, b"\n\n"].concat().chunks(rng.random_range(1..64)) {
            scanner.feed(piece).iter().for_each(|event| drop(assembly.add(event)));
        }
        assert!(serde_json::from_str::<serde::de::IgnoredAny>(assembly.body().as_str()).is_ok());
        let response = models::Response { status, headers, body: input.to_vec() };
        Api::real().filter(|api| models::read(*api, &response, NOW).answer.is_ok()).count() > 0
    });
}

#[test]
fn webhooks_survive_any_delivery() {
    let platforms = ["slack", "telegram", "whatsapp", "github", "stripe", "standard"];
    let config = |platform| {
        toml::from_str(&format!("verify = \"{platform}\"\nsecret = \"whsec_c2VjcmV0\"\nrun = \"a\"")).unwrap()
    };
    let hooks = platforms.map(|platform| Hook::new(platform, &config(platform)).unwrap());
    let samples = [
        r#"{"team_id":"T","event_id":"E","event":{"type":"message","channel":"C","user":"U","ts":"1.2"},"authorizations":[{"is_bot":true}]}"#,
        r#"{"update_id":1,"message":{"chat":{"id":-5},"from":{"is_bot":false},"text":"a"},"data":{"object":{"id":"x"}}}"#,
        r#"{"entry":[{"changes":[{"value":{"metadata":{"phone_number_id":"1"},"contacts":[{"wa_id":"2"}],"messages":[{"id":"m","from":"2"}]}}]}]}"#,
    ];
    let names = [
        "x-slack-signature",
        "x-slack-request-timestamp",
        "stripe-signature",
        "webhook-id",
        "webhook-signature",
        "x-hub-signature-256",
    ];
    fuzz(&samples, |body, rng| {
        let values = ["v0=00ff", "t=1800000000,v1=00ff", "v1,AAAA v1,", "sha256=00", "-9223372036854775808"];
        let header = |name| crate::http::header(name, &String::from_utf8_lossy(&mutate(&values, rng))).ok();
        let headers: HeaderMap = names.into_iter().filter_map(header).collect();
        let (delivery, hook) = (Delivery { headers: &headers, body, now: NOW }, hooks.choose(rng).unwrap());
        assert!(hook.verify(&delivery).is_err());
        hook.open(&delivery, || JobId::new(NOW, rng)).is_ok()
    });
}

#[test]
fn the_config_survives_any_text() {
    let samples = [
        "[providers.p]\napi = \"openai\"\napi_key = \"señal ${K}\"\ntimeout = \"1h30m\"\nramp = { start_rpm = 9 }\n",
        "[tools.t]\ncommand = [\"sh\", \"-c\", \"x\", \"{{ args.a }}\"]\n[[workflows.w.steps]]\nname = \"s\"\ntool = \"t\"\nargs.a = \"{{ input.a }}\"\n[schedules.s]\ncron = \"30 2 * * *\"\nrun = \"w\"\n",
    ];
    fuzz(&samples, |input, _| Config::parse("c.toml".as_ref(), String::from_utf8_lossy(input).into_owned()).is_ok());
}
