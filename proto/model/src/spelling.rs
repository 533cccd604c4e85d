//! "Did you mean".

/// The candidate that `given` most likely is a misspelling of.
pub fn closest<'a>(given: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let allowed = (given.len() / 3).clamp(1, 4);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(given.len()) <= allowed && candidate.len() <= 128)
        .map(|candidate| (strsim::osa_distance(&given, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_miss_gets_a_suggestion() {
        let suggest = |given| closest(given, ["count", "constraint", "meta"]);
        assert_eq!(["cuont", "Constraints", "network"].map(suggest), [Some("count"), Some("constraint"), None]);
    }
}
