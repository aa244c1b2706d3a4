package v1beta1

// The states that DisplayState adds to those of Trial.State. They are never stored as conditions, which Katib's clients read.
const (
	StateDiverged ConditionType = "Diverged"
	StateOutdated ConditionType = "Outdated"
)

// StateInterrupted is what Regatta's clients show for unfinished local work that no command runs. It is never stored either.
const StateInterrupted ConditionType = "Interrupted"

// DisplayState returns the state to show for the trial. Its Experiment may be nil.
func (t *Trial) DisplayState(e *Experiment) ConditionType {
	switch {
	case e != nil && e.IsOutdated(t) && t.Finished():
		return StateOutdated
	case t.HasDiverged():
		return StateDiverged
	default:
		return t.State()
	}
}
