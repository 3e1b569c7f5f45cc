/// The numbers that follow from a tick's seed or a draw's value: xoshiro128** 1.1, as in every client.
#[derive(Clone, Debug)]
pub struct Random([u32; 4]);

impl Random {
    /// Panics unless `hex` starts with 32 hex digits.
    pub fn new(hex: &str) -> Random {
        Random(std::array::from_fn(|place| {
            u32::from_str_radix(&hex[8 * place..][..8], 16).expect("a seed is hex").swap_bytes()
        }))
    }

    pub fn next_u32(&mut self) -> u32 {
        let [a, b, c, d] = self.0;
        let (c, d) = (c ^ a, d ^ b);
        self.0 = [a ^ d, b ^ c, c ^ (b << 9), d.rotate_left(11)];
        b.wrapping_mul(5).rotate_left(7).wrapping_mul(9)
    }

    /// From 0 up to `bound`, without bias. Panics if `bound` is 0.
    pub fn below(&mut self, bound: u32) -> u32 {
        let limit = (1 << 32) - (1 << 32) % u64::from(bound);
        loop {
            let value = self.next_u32();
            if u64::from(value) < limit {
                return value % bound;
            }
        }
    }

    /// From 0 up to 1.
    pub fn random(&mut self) -> f64 {
        let bits = u64::from(self.next_u32() >> 5) << 26 | u64::from(self.next_u32() >> 6);
        bits as f64 / (1u64 << 53) as f64
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u32 + 1) as usize);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, Value};

    #[test]
    fn the_vectors_hold() {
        let vectors: Value = serde_json::from_str(include_str!("../../vectors.json")).unwrap();
        for case in vectors["random"].as_array().unwrap() {
            let mut random = super::Random::new(case["seed"].as_str().unwrap());
            let bounds: Vec<u32> = serde_json::from_value(case["bounds"].clone()).unwrap();
            assert_eq!(case["next_u32"], json!([(); 4].map(|_| random.next_u32())));
            assert_eq!(case["below"], json!(bounds.iter().map(|&n| random.below(n)).collect::<Vec<_>>()));
            assert_eq!(case["random"], json!([(); 3].map(|_| random.random())));
            let mut items: Vec<u32> = (0..10).collect();
            random.shuffle(&mut items);
            assert_eq!(case["shuffle"], json!(items));
        }
    }
}
