//! JSON as the names and values of a query or a form. A list repeats its name, and a null is left out.

use rienda_actors::json::Json;

type Pairs = Vec<(String, String)>;

/// An object is JSON.
pub fn query(object: &Json) -> Pairs {
    repeated(object)
        .filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name, value.text().into_owned()))
        .collect()
}

/// What is nested is named with brackets, as in `items[0][price]`.
pub fn body(object: &Json) -> Pairs {
    fn nested((name, value): (String, Json)) -> Pairs {
        if is_plain(&value) {
            return Vec::from_iter((!value.is_null()).then(|| (name, value.text().into_owned())));
        }
        let fields = value.fields().into_iter().map(|(key, it)| (format!("{name}[{key}]"), it));
        fields.chain((0..).zip(value.items()).map(|(at, it)| (format!("{name}[{at}]"), it))).flat_map(nested).collect()
    }
    repeated(object).flat_map(nested).collect()
}

/// Each field, or each of its items if it is a list of plain values.
fn repeated(object: &Json) -> impl Iterator<Item = (String, Json)> {
    object.fields().into_iter().flat_map(|(name, value)| {
        let items: Vec<_> = value.items().collect();
        let values = if value.is_list() && items.iter().all(is_plain) { items } else { vec![value] };
        values.into_iter().map(move |value| (name.to_string(), value))
    })
}

fn is_plain(value: &Json) -> bool {
    !value.is_object() && !value.is_list()
}
