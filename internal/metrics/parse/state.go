package parse

import (
	"encoding/json"
	"fmt"
	"slices"
)

// parserState is everything that the parser carries from one line to the next.
// The exported fields are stored in Source.ParserState, and metrics in the curves.
type parserState struct {
	Context lineContext    `json:",omitzero"`
	Table   tableState     `json:",omitzero"`
	Pending []pendingValue `json:",omitempty"`
	// Nested is set if the last segment moved the cursor back up, as the inner of two bars does.
	Nested bool `json:",omitempty"`
	// Counter is the latest epoch and step that the output has shown.
	Counter counter `json:",omitzero"`

	metrics []metricState
}

// clone returns a copy that shares no mutable memory with state.
func (state *parserState) clone() *parserState {
	cloned := *state
	cloned.Context.Sections, cloned.Context.RunReports = slices.Clone(state.Context.Sections), slices.Clone(state.Context.RunReports)
	cloned.Table.NextHeader = slices.Clone(state.Table.NextHeader)
	cloned.Pending, cloned.metrics = slices.Clone(state.Pending), slices.Clone(state.metrics)
	for i := range cloned.Pending {
		cloned.Pending[i].Line = slices.Clone(state.Pending[i].Line)
	}
	for i := range cloned.metrics {
		cloned.metrics[i] = state.metrics[i].clone()
	}
	return &cloned
}

// encode returns the stored form of the exported fields, which is nil if they are all empty.
func (state *parserState) encode() ([]byte, error) {
	stored := *state
	// The omitzero option omits a nil slice but not an empty one.
	stored.Context.Sections = append([]section(nil), stored.Context.Sections...)
	stored.Context.RunReports = append([]runItem(nil), stored.Context.RunReports...)
	data, err := json.Marshal(stored)
	if string(data) == "{}" {
		return nil, nil
	}
	return data, err
}

func decodeParserState(format *Format, data []byte) (*parserState, error) {
	state := &parserState{metrics: newMetricStates(format.specs)}
	if len(data) == 0 {
		return state, nil
	}
	if err := json.Unmarshal(data, state); err != nil {
		return nil, fmt.Errorf("decoding the parser state: %w", err)
	}
	isUnknown := func(metric int) bool { return metric < 0 || metric >= len(format.specs) }
	state.Pending = slices.DeleteFunc(state.Pending, func(v pendingValue) bool { return isUnknown(v.Metric) })
	state.Context.RunReports = slices.DeleteFunc(state.Context.RunReports, func(item runItem) bool { return isUnknown(item.Metric) })
	if len(state.Table.Header) > 0 {
		state.Table.layout = newTableLayout(format, state.Table.Header)
	}
	if state.Table.layout == nil {
		state.Table = tableState{}
	}
	return state, nil
}
