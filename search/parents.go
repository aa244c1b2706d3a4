package search

import "slices"

// FindPossibleParents takes the lineage of every trial so far, each point of the schedule once. It returns a function that
// reports whether a later suggestion could have the trial of a lineage as its parent, whatever the results are.
func (s *Study) FindPossibleParents(lineages []Lineage) func(Lineage) bool {
	switch schedule := s.algorithm.(type) {
	case pbt:
		return schedule.findPossibleParents(lineages)
	case *hyperband:
		return schedule.findPossibleParents(lineages)
	}
	return func(Lineage) bool { return false }
}

// findPossibleParents relies on a parent being in the generation of its member's latest trial.
func (b pbt) findPossibleParents(lineages []Lineage) func(Lineage) bool {
	latestRounds := make([]int, b.population)
	for _, at := range lineages {
		if b.isMember(at) {
			latestRounds[at.Place] = max(latestRounds[at.Place], at.Round)
		}
	}
	oldestRound := slices.Min(latestRounds)
	return func(at Lineage) bool { return at.Round >= oldestRound }
}

// findPossibleParents relies on a rung being complete before its first promotion.
func (b *hyperband) findPossibleParents(lineages []Lineage) func(Lineage) bool {
	trialCounts := map[[2]int]int{}
	for _, at := range lineages {
		trialCounts[[2]int{at.Round, at.Place}]++
	}
	return func(at Lineage) bool {
		hasNextRung := at.Round > 0 && at.Place+1 < b.rungs(at.Round)
		return hasNextRung && trialCounts[[2]int{at.Round, at.Place + 1}] < b.getPromotionCount(trialCounts[[2]int{at.Round, at.Place}])
	}
}
