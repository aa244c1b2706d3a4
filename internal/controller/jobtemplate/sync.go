package jobtemplate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	ehpc "github.com/regatta-ml/regatta/api/ehpc/v1alpha1"
	"github.com/regatta-ml/regatta/internal/hpc/ehpcclient"
	"github.com/regatta-ml/regatta/internal/hpc/safehttp"
)

var errIDClaimed = errors.New("another JobTemplate has this ID; remove resource.id and state to create a separate template")

// syncRemote makes E-HPC and the state match the spec.
func (s *syncContext) syncRemote(ctx context.Context) error {
	desired := s.template.Spec.Resource
	current, id, err := s.findRemote(ctx, cmp.Or(desired.ID, s.status.ID))
	isInState := s.state != nil && s.state.ID == id
	switch {
	case err != nil:
	case current != nil:
		current, err = s.updateRemote(ctx, current)
	case id == "":
	case id != s.status.ID && !isInState:
		err = fmt.Errorf("E-HPC has no template with the ID %s; correct resource.id, or remove it", id)
	case s.template.Spec.UpdatePolicy == ehpc.UpdatePolicyDoNotDestroy:
		err = fmt.Errorf("template %s is no longer in E-HPC, and updatePolicy DoNotDestroy forbids a new ID; set it to Destroy", id)
	}
	if err == nil && current == nil {
		current, err = s.createRemote(ctx)
	}
	if err != nil {
		return err
	} else if err := s.storeState(ctx, current); err != nil {
		return err
	}
	desired.ID = ""
	s.status.ID, s.status.Applied, s.status.Creating = current.ID, &desired, nil
	return nil
}

// findRemote returns the template in E-HPC, or nil, and its ID. The ID comes from status.creating, recordedID or the state, in that order.
func (s *syncContext) findRemote(ctx context.Context, recordedID string) (current *ehpcclient.Template, id string, err error) {
	if s.status.Creating != nil {
		if current, err := s.resolveCreation(ctx); err != nil {
			return nil, "", err
		} else if current != nil {
			return current, current.ID, nil
		}
	}
	id = cmp.Or(recordedID, ptr.Deref(s.state, ehpcclient.Template{}).ID)
	if id == "" {
		return nil, "", nil
	}
	if claimedIDs, err := s.getClaimedIDs(ctx, id == s.status.ID); err != nil {
		return nil, "", err
	} else if claimedIDs[id] {
		return nil, "", errIDClaimed
	}
	current, err = s.remote.FindByID(ctx, id, ptr.Deref(s.template.Spec.Resource.JobTemplateName, ""))
	return current, id, err
}

// getClaimedIDs returns the IDs in the status of other JobTemplates. If two have recorded the same ID, onlyOlder lets the older keep it.
func (s *syncContext) getClaimedIDs(ctx context.Context, onlyOlder bool) (map[string]bool, error) {
	var list ehpc.JobTemplateList
	err := s.client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	ids := map[string]bool{}
	for _, other := range list.Items {
		isNewer := cmp.Or(other.CreationTimestamp.Compare(s.template.CreationTimestamp.Time), cmp.Compare(other.UID, s.template.UID)) > 0
		isExcluded := onlyOlder && isNewer
		if other.UID == s.template.UID || !other.IsSynced() || isExcluded {
			continue
		}
		ids[other.Status.ID] = true
		if other.Status.Creating != nil {
			ids[other.Status.Creating.Resource.ID] = true
		}
	}
	return ids, err
}

// createRemote stores status.creating before it sends the request, because a repeated request would create a duplicate.
func (s *syncContext) createRemote(ctx context.Context) (*ehpcclient.Template, error) {
	creation := &ehpc.Creation{Resource: s.template.Spec.Resource}
	sameNameTemplates, err := s.remote.ListByName(ctx, *creation.Resource.JobTemplateName)
	if err != nil {
		return nil, err
	}
	for _, other := range sameNameTemplates {
		creation.Before = append(creation.Before, other.ID)
	}
	creation.Resource.ID, creation.Time, s.status.Creating = "", metav1.NewTime(s.clock.Now()).Rfc3339Copy(), creation
	s.setCondition(ehpc.PhaseInProgress, ehpc.ConditionReconciling, ehpc.ConditionReconciling, "creating the template in E-HPC")
	if err := s.updateStatus(ctx); err != nil {
		s.status.Creating = nil
		return nil, err
	}
	creation.Resource.ID, err = s.remote.Create(ctx, creation.Resource)
	if requestErr, ok := errors.AsType[safehttp.Error](err); ok && !requestErr.IsOutcomeUnknown {
		s.status.Creating = nil
	}
	if err != nil {
		return nil, err
	}
	return s.resolveCreation(ctx)
}

// resolveCreation returns the template that status.creating led to. After the timeout, it clears that field and returns nil.
func (s *syncContext) resolveCreation(ctx context.Context) (created *ehpcclient.Template, err error) {
	creation, timeout := s.status.Creating, s.config.ConsistencyTimeout
	if creation.Resource.ID == "" {
		created, err = s.findCreatedTemplate(ctx, creation)
	} else {
		timeout *= 10 // E-HPC has confirmed the creation, so the template is far more likely to appear.
		created, err = s.remote.FindByID(ctx, creation.Resource.ID, ptr.Deref(creation.Resource.JobTemplateName, ""))
	}
	switch {
	case created != nil:
		creation.Resource.ID = created.ID
	case err != nil:
	case s.clock.Since(creation.Time.Time) < timeout+time.Second: // The time is stored in whole seconds.
		const format = "the result of CreateJobTemplate is unknown; waiting %.0fs for the template to appear before retrying"
		err = safehttp.Error{Message: fmt.Sprintf(format, timeout.Seconds()), IsTransient: true}
	default:
		s.status.Creating = nil
	}
	return created, err
}

// findCreatedTemplate returns a new, unclaimed template with the name and command of a creation, or nil.
func (s *syncContext) findCreatedTemplate(ctx context.Context, creation *ehpc.Creation) (*ehpcclient.Template, error) {
	candidates, err := s.remote.ListByName(ctx, ptr.Deref(creation.Resource.JobTemplateName, ""))
	if err != nil {
		return nil, err
	}
	claimedIDs, err := s.getClaimedIDs(ctx, false)
	getCommand := func(t ehpcclient.Template) string { return strings.TrimSpace(ptr.Deref(t.CommandLine, "")) }
	i := slices.IndexFunc(candidates, func(t ehpcclient.Template) bool {
		return !slices.Contains(creation.Before, t.ID) && !claimedIDs[t.ID] && getCommand(t) == getCommand(creation.Resource)
	})
	if err != nil || i < 0 {
		return nil, err
	}
	return &candidates[i], nil
}

// updateRemote edits the template in E-HPC if it or the spec has changed. It returns nil if it had to delete the template instead.
func (s *syncContext) updateRemote(ctx context.Context, current *ehpcclient.Template) (*ehpcclient.Template, error) {
	desired := &s.template.Spec.Resource
	wasSynced := s.state != nil && s.state.ID == current.ID && s.status.ID == current.ID
	// E-HPC may normalize values, so what it stored for the last applied spec counts as equal to that spec.
	isUnchanged := wasSynced && ehpcclient.HaveSameFields(s.status.Applied, desired) && ehpcclient.HaveSameFields(current, s.state)
	if isUnchanged || ehpcclient.HaveSameFields(current, desired) {
		return current, nil
	}
	if err := s.remote.Edit(ctx, *current, *desired); err != nil {
		return nil, err
	}
	edited, err := s.remote.FindByID(ctx, current.ID, *desired.JobTemplateName)
	if err != nil {
		return nil, err
	} else if edited == nil {
		return nil, safehttp.Error{Message: "the template was deleted in E-HPC during an edit", IsTransient: true}
	}
	before, after := ehpcclient.GetFields(current), ehpcclient.GetFields(edited)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		isUncleared := ehpcclient.GetFields(desired)[name] == "" && after[name] == before[name]
		// A field is E-HPC's default if the last sync did not send it and yet found it.
		isDefault := ehpcclient.GetFields(s.status.Applied)[name] == "" && ehpcclient.GetFields(s.state)[name] != ""
		if wasSynced && isUncleared && !isDefault {
			return nil, s.replaceIfUncleared(ctx, current.ID, unclearedFieldError{name})
		}
	}
	return edited, nil
}

// unclearedFieldError means that E-HPC still lists a field that an edit has blanked.
type unclearedFieldError struct{ field string }

func (e unclearedFieldError) Error() string {
	return fmt.Sprintf("an edit has not cleared %s in E-HPC; the template will be replaced if the field stays set", e.field)
}

// getReason includes the field, so that each field gets its own timer.
func (e unclearedFieldError) getReason() string { return "FieldNotCleared:" + e.field }

// replaceIfUncleared deletes the template in E-HPC once every reconcile for ConsistencyTimeout
// has ended with unclearedErr. Until then it returns that error, because the list may lag behind the edit.
func (s *syncContext) replaceIfUncleared(ctx context.Context, id string, unclearedErr unclearedFieldError) error {
	if s.template.Spec.UpdatePolicy == ehpc.UpdatePolicyDoNotDestroy {
		return fmt.Errorf("an edit did not clear %s, and updatePolicy DoNotDestroy forbids replacing the template; "+
			"set that field, or set updatePolicy to Destroy", unclearedErr.field)
	}
	stored := meta.FindStatusCondition(s.status.Conditions, ehpc.ConditionReconciling)
	isTimerRunning := stored != nil && stored.Reason == unclearedErr.getReason()
	if !isTimerRunning || s.clock.Since(stored.LastTransitionTime.Time) < s.config.ConsistencyTimeout {
		return unclearedErr
	}
	return s.remote.Delete(ctx, id)
}

// storeState puts the ID in the spec, as Kubeform does, and the state in the spec or the backend.
func (s *syncContext) storeState(ctx context.Context, current *ehpcclient.Template) error {
	edited := s.template.DeepCopy()
	edited.Spec.Resource.ID, edited.Spec.State = current.ID, current
	if s.backend != nil {
		edited.Spec.State = nil
		if s.mustWriteBackend || !equality.Semantic.DeepEqual(s.state, current) {
			if err := s.backend.Write(ctx, current, string(edited.UID)); err != nil {
				return err
			}
		}
	}
	return s.patchTemplate(ctx, edited)
}

// deleteRemote deletes the template in E-HPC, and its state. status.id wins, since a different ID in the spec was never adopted.
func (s *syncContext) deleteRemote(ctx context.Context) error {
	current, _, err := s.findRemote(ctx, cmp.Or(s.status.ID, s.template.Spec.Resource.ID))
	if current != nil {
		err = s.remote.Delete(ctx, current.ID)
	} else if errors.Is(err, errIDClaimed) {
		err = nil
	}
	if err != nil || s.backend == nil {
		return err
	}
	return s.backend.Write(ctx, nil, string(s.template.UID))
}
