//! Queries that are written once for both databases. They are for people, and no job waits for one.

use async_trait::async_trait;
use rienda_actors::store::Result;

/// What the two spell differently.
pub struct Dialect {
    /// The jobs `j` of the batch `b`, with its rows `r`.
    pub batch_jobs: &'static str,
    /// A table in which the `n` of one `thread` are found through an index.
    pub thread_jobs: &'static str,
    /// The clause that forces a query to use a named index, where the planner would not by itself.
    pub index_hint: Option<&'static str>,
    /// The `LIKE` operator that ignores case.
    pub like: &'static str,
}

impl Dialect {
    /// The table `jobs j`, read through this index.
    pub fn jobs_by(&self, index: &str) -> String {
        self.index_hint.map_or("jobs j".into(), |hint| format!("jobs j {hint} {index}"))
    }
}

#[derive(Clone)]
pub enum Value {
    Number(i64),
    Text(String),
}

/// The values of a statement, which names them `$1`, `$2` and so on.
#[derive(Clone, Default)]
pub struct Values(pub Vec<Value>);

impl Values {
    pub fn of(text: &str) -> Self {
        Self(vec![Value::Text(text.to_owned())])
    }

    /// Adds a value, and returns its placeholder.
    pub fn number(&mut self, number: i64) -> String {
        self.add(Value::Number(number))
    }

    pub fn text(&mut self, text: &str) -> String {
        self.add(Value::Text(text.to_owned()))
    }

    fn add(&mut self, value: Value) -> String {
        self.0.push(value);
        format!("${}", self.0.len())
    }
}

#[async_trait]
pub trait Select: Send + Sync {
    fn dialect(&self) -> &'static Dialect;

    /// The first column is a number, and the others are text. Null comes as 0, or as no text.
    async fn rows(&self, sql: String, values: Values) -> Result<Vec<(i64, Vec<String>)>>;
}

impl dyn Select + '_ {
    pub async fn select<const TEXTS: usize>(&self, sql: String, values: Values) -> Result<Vec<(i64, [String; TEXTS])>> {
        let fit = |(number, texts): (i64, Vec<String>)| {
            let mut texts = texts.into_iter();
            (number, std::array::from_fn(|_| texts.next().unwrap_or_default()))
        };
        Ok(self.rows(sql, values).await?.into_iter().map(fit).collect())
    }

    /// The number in the first row.
    pub async fn number(&self, sql: String, values: Values) -> Result<Option<i64>> {
        Ok(self.rows(sql, values).await?.first().map(|(number, _)| *number))
    }
}

/// A pattern for any text that holds this one. It goes with `ESCAPE '!'`.
pub fn containing(text: &str) -> String {
    format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_"))
}
