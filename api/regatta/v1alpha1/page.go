package v1alpha1

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/regatta-ml/regatta/api/condition"
	"github.com/regatta-ml/regatta/api/kubeflow/v1beta1"
)

// TrialPage holds the results of a hundred of an Experiment's trials, once all of those have finished. It is owned
// by the Experiment, and is only a copy: reading it is over twenty times as fast as listing the Trials.
//
// +genclient
// +kubebuilder:object:root=true
type TrialPage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Data is gzipped JSON.
	Data []byte `json:"data,omitempty"`
}

// TrialPageList is a list of TrialPages.
//
// +kubebuilder:object:root=true
type TrialPageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []TrialPage `json:"items"`
}

// TrialsPerPage is how many consecutive indexes a page covers.
const TrialsPerPage = 100

// row is a trial in a page. Times are Unix seconds.
type row struct {
	Name    string                `json:"name"`
	Index   int32                 `json:"index"`
	State   v1beta1.ConditionType `json:"state"`
	Created int64                 `json:"created"`
	Ended   int64                 `json:"ended,omitempty"`
	Values  [][2]string           `json:"values,omitempty"`  // name and value
	Metrics [][4]string           `json:"metrics,omitempty"` // name, min, max and latest
	// Aggregates maps a metric's name to its aggregate, where it has one.
	Aggregates map[string]string `json:"aggregates,omitempty"`
	CodeDigest string            `json:"code,omitempty"`
}

// SetTrials stores the results of some trials in Data.
func (p *TrialPage) SetTrials(trials []*v1beta1.Trial) error {
	rows := make([]row, len(trials))
	for i, t := range trials {
		r := row{Name: t.Name, Index: t.Spec.Index, State: t.State(), Created: t.CreationTimestamp.Unix()}
		if end := t.Status.CompletionTime; end != nil {
			r.Ended = end.Unix()
		}
		for _, a := range t.Spec.ParameterAssignments {
			r.Values = append(r.Values, [2]string{a.Name, a.Value})
		}
		if t.Status.Observation != nil {
			for _, m := range t.Status.Observation.Metrics {
				r.Metrics = append(r.Metrics, [4]string{m.Name, m.Min, m.Max, m.Latest})
				if m.Aggregate != "" {
					r.Aggregates = labels.Merge(r.Aggregates, labels.Set{m.Name: m.Aggregate})
				}
			}
		}
		r.CodeDigest = t.GetCode().Digest
		rows[i] = r
	}
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	err := errors.Join(json.NewEncoder(zipped).Encode(rows), zipped.Close())
	p.Data = data.Bytes()
	return err
}

// Trials returns what Data holds, as Trials with only a name, an index, values, times, a state, an observation
// and the digest of their code.
func (p *TrialPage) Trials() ([]*v1beta1.Trial, error) {
	const limit = 64 << 20 // far above any page that we write
	var rows []row
	unzipped, err := gzip.NewReader(bytes.NewReader(p.Data))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, limit)).Decode(&rows)
	}
	if err != nil {
		return nil, fmt.Errorf("page %s: %w", p.Name, err)
	}
	trials := make([]*v1beta1.Trial, len(rows))
	for i, r := range rows {
		t := &v1beta1.Trial{
			Namespace: p.Namespace, Name: r.Name, CreationTimestamp: metav1.Unix(r.Created, 0),
			Spec: v1beta1.TrialSpec{Index: r.Index, ParameterAssignments: make([]v1beta1.ParameterAssignment, len(r.Values))},
		}
		condition.Set(&t.Status.Conditions, r.State, true, "", "", time.Time{})
		if r.Ended != 0 {
			t.Status.CompletionTime = new(metav1.Unix(r.Ended, 0))
		}
		for k, v := range r.Values {
			t.Spec.ParameterAssignments[k] = v1beta1.ParameterAssignment{Name: v[0], Value: v[1]}
		}
		if len(r.Metrics) > 0 {
			t.Status.Observation = &v1beta1.Observation{}
		}
		for _, m := range r.Metrics {
			t.Status.Observation.Metrics = append(t.Status.Observation.Metrics, v1beta1.Metric{
				Name: m[0], Min: m[1], Max: m[2], Latest: m[3], Aggregate: r.Aggregates[m[0]],
			})
		}
		if r.CodeDigest != "" {
			t.Spec.Code = &v1beta1.CodeVersion{Digest: r.CodeDigest}
		}
		trials[i] = t
	}
	return trials, nil
}
