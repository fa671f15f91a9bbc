//! Each provider's prices: those in the config, laid over those in its price file.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rienda_actors::json;
use rienda_actors::price::{Price, PriceBook, PriceList, Rates};

use super::file::{Api, Model, ModelPrice, Named, Provider};
use super::price_file;
use super::problem::{Place, Problem};
use crate::text::{did_you_mean, read_file};

/// Ten times the size of LiteLLM's own price file.
const LARGEST_FILE: u64 = 64 << 20;

#[derive(Default)]
pub struct Prices {
    pub lists: Named<PriceList>,
    /// One for each price file that was read.
    pub digests: Vec<String>,
    /// Providers that name one file share it.
    books: BTreeMap<PathBuf, Arc<PriceBook>>,
}

impl Prices {
    pub fn read(providers: &Named<Provider>, folder: &Path, problems: &mut Vec<Problem>) -> Self {
        let mut prices = Self::default();
        for (name, provider) in providers {
            match prices.list(name, provider, folder) {
                Ok(list) => drop(prices.lists.insert(name.clone(), list)),
                Err(problem) => problems.push(problem),
            }
        }
        prices
    }

    fn list(&mut self, name: &str, provider: &Provider, folder: &Path) -> Result<PriceList, Problem> {
        let place = Place::of("providers").at(name);
        let (reasons_past_cap, discounts_once) = (provider.is_xai(), provider.api == Api::Gemini);
        let mut list = PriceList { reasons_past_cap, discounts_once, ..PriceList::default() };
        if let Some(path) = &provider.prices {
            list.book = self.book(folder.join(path)).map_err(|why| Problem::error(place.at("prices"), why))?;
            // In the price file, a Gemini model's bare name has Vertex's prices, so `gemini/NAME` is tried before it.
            let vendor = (provider.api == Api::Gemini).then(|| "gemini/".into());
            list.prefixes = [format!("{name}/")].into_iter().chain(vendor).chain([String::new()]).collect();
        }
        for (name, model) in &provider.models {
            let unlisted = |why| Problem::error(place.at("models").at(name).at("priced_as"), why);
            let own = own_price(&list, name, model).map_err(unlisted)?;
            list.own.extend(own.map(|price| (name.clone(), Arc::new(price))));
        }
        Ok(list)
    }

    fn book(&mut self, path: PathBuf) -> Result<Arc<PriceBook>, String> {
        if let Some(known) = self.books.get(&path) {
            return Ok(known.clone());
        }
        let shown = path.display();
        let text = read_file(&path, LARGEST_FILE).map_err(|error| format!("cannot read {shown}: {error}"))?;
        let cure = "it must be in the format of LiteLLM's model_prices_and_context_window.json";
        let book =
            price_file::parse(&text).map_err(|error| format!("{shown} is not a price file ({error}); {cure}"))?;
        if book.is_empty() {
            return Err(format!("{shown} prices no model; {cure}"));
        }
        self.digests.push(json::hash(text));
        Ok(self.books.entry(path).or_insert(Arc::new(book)).clone())
    }
}

fn own_price(list: &PriceList, name: &str, model: &Model) -> Result<Option<Price>, String> {
    let listed = match &model.priced_as {
        Some(_) if list.book.is_empty() => return Err("this names an entry of a price file; set `prices` too".into()),
        Some(entry) => Some(list.book.get(&entry.to_lowercase()).ok_or_else(|| {
            let alike = list.book.keys().map(String::as_str).filter(|it| strsim::jaro(it, entry) > 0.8).take(20);
            format!("the price file has no prices for `{entry}`; {}", did_you_mean(entry, alike))
        })?),
        None => list.get(name),
    };
    let written =
        model.price.map(|price| Price { rates: price.into(), batch_factor: price.batch_factor, ..Price::default() });
    let limit = |own: Option<NonZeroU64>, its: fn(&Price) -> Option<u64>| own.map(u64::from).or_else(|| its(listed?));
    Ok(written.or(listed.map(|it| Price::clone(it))).map(|price| Price {
        max_input_tokens: limit(model.max_input_tokens, |it| it.max_input_tokens),
        max_output_tokens: limit(model.max_output_tokens, |it| it.max_output_tokens),
        ..price
    }))
}

impl From<ModelPrice> for Rates {
    fn from(ModelPrice { input, output, cached_input, cache_write, .. }: ModelPrice) -> Self {
        let (cached_input, cache_write) = (cached_input.unwrap_or(input), cache_write.unwrap_or(input));
        Self { cached_input, cache_write, long_cache_write: cache_write, ..Self::flat(input, output) }
    }
}
