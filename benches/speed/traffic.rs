//! What real agents send: TLS, long streams, long conversations, large prompts and pictures.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use reqwest::{Certificate, Client, Response};
use serde_json::json;
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use crate::bare::Log;
use crate::load::client;
use crate::memory::IN_FLIGHT;
use crate::report::Target::AtMost;
use crate::report::{Row, cpu_milliseconds, milliseconds, percentile, proc_megabytes};
use crate::rig::{ROWS, Rig, SECRET};
use crate::talker::{ARGUMENTS, EVENTS, Listener, RESULT_BYTES, TOKEN};
use crate::world::{self, LONG_JOB_TURNS, World, prose};

const CONVERSATIONS: usize = 40;
const PICTURES: usize = 200;
/// Its turns, the events of each, and the milliseconds between them.
const CONVERSANT: &str = "talks/20/500/1";
const BRIEF: &str = "talks/1/20/0";

/// What the bare client does, in a process of its own.
#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Errand {
    Converse,
    LookAtPictures,
    HoldApart,
    HoldShared,
}

/// The agent `real` asks `model` over TLS. `more` goes on in the provider's table.
fn rig(world: &World, model: &str, more: &str) -> Result<Rig> {
    let url = world.tls_url();
    Rig::new(world, &format!("max_running = {IN_FLIGHT}"))?.with(&format!(
        "[tools.look]
         url = '{url}/rows/{RESULT_BYTES}'
         [agents.real]
         model = 'real/m'
         tools = ['look']
         max_turns = {LONG_JOB_TURNS}
         [agents.seeing]
         model = 'real/m'
         prompt = 'What is this?'
         attach = '{{{{ input.file }}}}'
         [providers.real]
         api = 'openai'
         base_url = '{url}/{model}'
         ramp = false
         {more}"
    ))
}

fn trusting(certificate: &str) -> Result<reqwest::ClientBuilder> {
    Ok(client().tls_certs_only([Certificate::from_pem(certificate.as_bytes())?]))
}

fn picture(number: usize) -> Vec<u8> {
    let noise = (0..1 << 20).map(|at: usize| (at * 31 + (at >> 8) + number) as u8);
    b"\x89PNG\r\n\x1a\n".iter().copied().chain(noise).collect()
}

impl Errand {
    /// Prints the CPU time that it took, if it ends.
    pub async fn run(self, url: &str, certificate: &str) -> Result<()> {
        let log = Log::new()?;
        let listener =
            |client, model| Listener { client, log: log.clone(), model: format!("{url}/{model}/chat/completions") };
        let (mut tasks, mut client) = (JoinSet::new(), trusting(certificate)?.build()?);
        match self {
            Self::Converse => (0..CONVERSATIONS).for_each(|_| {
                tasks.spawn(listener(client.clone(), CONVERSANT).converse(format!("{url}/rows/{RESULT_BYTES}")));
            }),
            Self::LookAtPictures => {
                for number in 0..PICTURES {
                    listener(client.clone(), BRIEF).look_at(picture(number)).await?;
                }
            }
            Self::HoldApart | Self::HoldShared => {
                for order in 0..IN_FLIGHT {
                    match self {
                        Self::HoldApart if order == 0 => client = trusting(certificate)?.http1_only().build()?,
                        Self::HoldShared if order % 64 == 0 => {
                            client = trusting(certificate)?.http2_prior_knowledge().build()?
                        }
                        _ => {}
                    }
                    let listener = listener(client.clone(), "stalls");
                    tasks.spawn(async move {
                        Ok(listener.open(&world::first_request(order)).await?.bytes().await.map(drop)?)
                    });
                }
            }
        }
        tasks.join_all().await.into_iter().collect::<Result<()>>()?;
        println!("{}", cpu_milliseconds(std::process::id())?);
        Ok(())
    }

    fn start(self, world: &World) -> Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--errand", &self.to_string(), "--url", &world.tls_url()]);
        Ok(command
            .arg(format!("--certificate={}", world.certificate()))
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?)
    }

    async fn cpu_milliseconds(self, world: &World) -> Result<f64> {
        Ok(String::from_utf8(self.start(world)?.wait_with_output().await?.stdout)?.trim().parse()?)
    }

    async fn peak_megabytes(self, world: &World) -> Result<f64> {
        let (before, process) = (world.unanswered(), self.start(world)?);
        world.until_unanswered(before + IN_FLIGHT).await?;
        proc_megabytes(&format!("/proc/{}/status", process.id().context("the bare client has ended")?), "VmHWM")
    }
}

pub async fn conversations(world: &World) -> Result<Vec<Row>> {
    let rig = rig(world, CONVERSANT, "")?;
    let daemon = rig.serve().await?;
    rig.write_rows(CONVERSATIONS)?;
    let before = daemon.cpu_milliseconds()?;
    rig.run(&["run", "real", "--file", ROWS]).await?;
    let each = |milliseconds: f64| milliseconds / CONVERSATIONS as f64;
    let (ours, bare) =
        (each(daemon.cpu_milliseconds()? - before), each(Errand::Converse.cpu_milliseconds(world).await?));
    Ok(vec![Row::new("CPU time of a streamed job of 20 turns", ours, "ms", AtMost(1.5)).against("bare client", bare)])
}

pub async fn pictures(world: &World) -> Result<Vec<Row>> {
    let rig = rig(world, BRIEF, "")?;
    std::fs::create_dir(rig.path("pictures"))?;
    (0..PICTURES)
        .try_for_each(|number| std::fs::write(rig.path(&format!("pictures/{number}.png")), picture(number)))?;
    let daemon = rig.serve().await?;
    rig.run(&["run", "seeing", "--file", "pictures"]).await?;
    let each = |milliseconds: f64| milliseconds / PICTURES as f64;
    let (ours, bare) = (each(daemon.cpu_milliseconds()?), each(Errand::LookAtPictures.cpu_milliseconds(world).await?));
    Ok(vec![
        Row::stated("CPU time of a job with a picture of 1 MB", ours, "ms").against("bare client", bare),
        Row::stated("Peak memory with 200 of those at once", daemon.peak_megabytes()?, "MB"),
    ])
}

/// Of a daemon whose jobs all wait in the middle of their answers.
async fn peak_megabytes(world: &World, more: &str, jobs: usize, prompt_bytes: usize) -> Result<f64> {
    let (rig, before) = (rig(world, "stalls", more)?, world.unanswered());
    let daemon = rig.serve().await?;
    // A provider's ramp would do the same: the first answer says which protocol the server speaks.
    crate::load::send(daemon.submission("real", 0)).await?;
    world.until_unanswered(before + 1).await?;
    rig.write_inputs((1..jobs).map(|order| json!({"order": order, "text": prose(prompt_bytes)})))?;
    rig.run(&["submit", "real", "--file", ROWS]).await?;
    world.until_unanswered(before + jobs).await?;
    ensure!(daemon.jobs("running").await? == jobs, "some jobs are no longer in flight");
    daemon.peak_megabytes()
}

pub async fn in_flight(world: &World) -> Result<Vec<Row>> {
    let (ours, apart) =
        (peak_megabytes(world, "", IN_FLIGHT, 0).await?, Errand::HoldApart.peak_megabytes(world).await?);
    Ok(vec![
        Row::new("Peak memory with 5,000 streams in flight over TLS", ours, "MB", AtMost(150.0)),
        Row::new("The same", ours, "MB", AtMost(1.3)).against("bare client, HTTP/1.1", apart),
        Row::stated("The same", ours, "MB")
            .against("bare client, HTTP/2", Errand::HoldShared.peak_megabytes(world).await?),
        Row::stated("The same with `http2 = false`", peak_megabytes(world, "http2 = false", IN_FLIGHT, 0).await?, "MB"),
    ])
}

pub async fn prompts(world: &World) -> Result<Vec<Row>> {
    let peak = peak_megabytes(world, "", 1000, 200_000).await?;
    Ok(vec![Row::new("Peak memory with 1,000 prompts of 200 kB in flight", peak, "MB", AtMost(350.0))])
}

pub async fn stored(world: &World) -> Result<Vec<Row>> {
    let rig = rig(world, &format!("talks/{LONG_JOB_TURNS}/{EVENTS}/0"), "")?;
    let kilobytes = || std::fs::metadata(rig.path("state/rienda.db")).map(|it| it.len() as f64 / 1024.0);
    rig.serve().await?.stop().await?;
    let empty = kilobytes()?;
    rig.run(&["run", "real", "--input", "{}"]).await?;
    let text = LONG_JOB_TURNS * EVENTS * TOKEN.len() + (LONG_JOB_TURNS - 1) * (ARGUMENTS.len() + RESULT_BYTES);
    let row = Row::new("What a job of 100 turns adds to the database", kilobytes()? - empty, "kB", AtMost(2.0));
    Ok(vec![row.against("its text", text as f64 / 1024.0)])
}

async fn first_text(mut response: Response) -> Result<Response> {
    while !String::from_utf8_lossy(&response.chunk().await?.context("no text came")?).contains(TOKEN) {}
    Ok(response)
}

pub async fn first_texts(world: &World) -> Result<Vec<Row>> {
    const MODEL: &str = "talks/1/3/1";
    let (rig, plain): (_, Client) = (rig(world, MODEL, "")?, client().build()?);
    let (daemon, model) = (rig.serve().await?, format!("{}/{MODEL}/chat/completions", world.tls_url()));
    let (url, bare) =
        (daemon.url().await?, Listener { client: trusting(world.certificate())?.build()?, log: Log::new()?, model });
    let mut request = world::first_request(0);
    request["stream"] = true.into();
    let open = async |way| match way {
        0 => bare.log.append(request.to_string()).await.and(bare.open(&request).await),
        1 => Ok(plain
            .post(format!("{url}/gateway/real/chat/completions"))
            .bearer_auth(SECRET)
            .json(&request)
            .send()
            .await?),
        _ => daemon.stream(daemon.submission("real", 0)).await,
    };
    let mut times = [const { Vec::new() }; 3];
    for way in (0..3).cycle().take(3 * 510) {
        let mut rest = None;
        times[way].push(milliseconds(async { first_text(open(way).await?).await.map(|it| rest = Some(it)) }).await?);
        rest.context("no response")?.bytes().await?;
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let [bare, gateway, job] = times.map(|mut times| percentile(times.split_off(10), 99));
    Ok(vec![
        Row::stated("Time to a bare client's first text, p99", bare, "ms"),
        Row::new("What the gateway adds to that", gateway - bare, "ms", AtMost(2.0)),
        Row::new("What a job and its `/stream` add to that", job - bare, "ms", AtMost(2.0)),
    ])
}
