//! Keeping count of who holds how much of something, so that each gets a [fair share](fair_share).

use super::Principal;
use crate::base::share::fair_share;

/// Who is held to a fair share. Everyone else may take all that is free.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// There is only one caller, so there is nobody to keep room for.
    Nobody,
    #[default]
    AllButOperator,
    Everyone,
}

/// Why a principal cannot have more of a [`Pool`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PoolShortage {
    /// There is not that much left.
    Full,
    /// What is left is kept for other principals.
    OverShare,
}

/// A limited amount of something, and who holds how much of it.
#[derive(Clone, Debug)]
pub(crate) struct Pool {
    capacity: usize,
    sharing: Sharing,
    used: usize,
    /// Only those who hold something are listed. They are few, and a list needs no allocation for each call.
    holdings: Vec<Holding>,
}

#[derive(Clone, Debug)]
struct Holding {
    principal: Principal,
    amount: usize,
}

impl Pool {
    pub(crate) fn new(capacity: usize, sharing: Sharing) -> Self {
        Self {
            capacity,
            sharing,
            used: 0,
            holdings: Vec::new(),
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Changes the capacity. Whoever holds more than it allows keeps that, and gets no more.
    pub(crate) fn resize(&mut self, capacity: usize) {
        self.capacity = capacity;
    }

    pub(crate) fn used(&self) -> usize {
        self.used
    }

    /// The most that `principal` can hold, which is when nobody else holds any.
    pub(crate) fn largest_share(&self, principal: &Principal) -> usize {
        self.share_of(self.capacity, principal)
    }

    /// Says whether `principal` could take `amount` more.
    pub(crate) fn check(&self, principal: &Principal, amount: usize) -> Result<(), PoolShortage> {
        let free = self.capacity.saturating_sub(self.used);
        if amount > free {
            return Err(PoolShortage::Full);
        }
        let held = self
            .position(principal)
            .map_or(0, |index| self.holdings[index].amount);
        if held + amount > self.share_of(held + free, principal) {
            return Err(PoolShortage::OverShare);
        }
        Ok(())
    }

    /// Takes `amount` for `principal`, if there is room for it.
    pub(crate) fn try_take(
        &mut self,
        principal: &Principal,
        amount: usize,
    ) -> Result<(), PoolShortage> {
        self.check(principal, amount)?;
        self.take(principal, amount);
        Ok(())
    }

    /// Takes an `amount` that [`Self::check`] has allowed.
    pub(crate) fn take(&mut self, principal: &Principal, amount: usize) {
        self.used += amount;
        match self.position(principal) {
            Some(index) => self.holdings[index].amount += amount,
            None => self.holdings.push(Holding {
                principal: principal.clone(),
                amount,
            }),
        }
    }

    /// Returns `amount` of what `principal` has taken, or all of it if that is less.
    pub(crate) fn give_back(&mut self, principal: &Principal, amount: usize) {
        let Some(index) = self.position(principal) else {
            return;
        };
        let amount = amount.min(self.holdings[index].amount);
        self.used -= amount;
        self.holdings[index].amount -= amount;
        if self.holdings[index].amount == 0 {
            self.holdings.swap_remove(index);
        }
    }

    /// How much `principal` may hold of what the others leave.
    fn share_of(&self, available: usize, principal: &Principal) -> usize {
        let is_held_to_share = match self.sharing {
            Sharing::Nobody => false,
            Sharing::AllButOperator => !principal.is_operator(),
            Sharing::Everyone => true,
        };
        if is_held_to_share {
            fair_share(available)
        } else {
            available
        }
    }

    /// A principal is known by its name, since its rights can change while it holds something.
    fn position(&self, principal: &Principal) -> Option<usize> {
        self.holdings
            .iter()
            .position(|holding| holding.principal.name() == principal.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(name: &str) -> Principal {
        Principal::new(name, [""; 0])
    }

    /// Takes all that `principal` can get, and says how much that was.
    fn fill(pool: &mut Pool, principal: &Principal) -> usize {
        std::iter::from_fn(|| pool.try_take(principal, 1).ok()).count()
    }

    #[test]
    fn each_principal_leaves_a_quarter_for_the_next() {
        let mut pool = Pool::new(64, Sharing::AllButOperator);
        let taken = ["a", "b", "c"].map(|name| fill(&mut pool, &named(name)));
        assert_eq!(taken, [48, 12, 3]);
        assert_eq!(pool.check(&named("a"), 1), Err(PoolShortage::OverShare));
        assert_eq!(pool.check(&named("d"), 1), Ok(()));
        assert_eq!(pool.check(&named("d"), 2), Err(PoolShortage::Full));
    }

    #[test]
    fn shares_even_out_as_holdings_are_given_back() {
        let mut pool = Pool::new(700, Sharing::AllButOperator);
        let principals = [named("first"), named("second")];
        let mut held = [0; 2];
        for _ in 0..1000 {
            for (principal, held) in principals.iter().zip(&mut held) {
                *held += fill(&mut pool, principal);
                pool.give_back(principal, 1);
                *held -= 1;
            }
        }
        assert!(held[0].abs_diff(held[1]) <= 3, "{held:?}");
    }

    #[test]
    fn the_operator_and_a_single_caller_can_take_everything() {
        let mut shared = Pool::new(64, Sharing::AllButOperator);
        assert_eq!(fill(&mut shared, &Principal::operator()), 64);
        assert_eq!(fill(&mut Pool::new(64, Sharing::Nobody), &named("a")), 64);
    }
}
