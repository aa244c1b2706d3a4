package v1beta1

import v1 "github.com/regatta-ml/regatta/api/kubeflow/v1"

// CodeVersion identifies the code that a trial runs.
type CodeVersion struct {
	// Digest covers the scripts in the command, the local files that those import or name, and the environment variables that they read.
	// +optional
	Digest string `json:"digest"`
	// Commit is the git commit that was checked out, with the suffix -dirty if those files differed from it.
	Commit string `json:"commit,omitempty"`
	// Archive, if set, is the source that the primary container runs, in place of its image's. --code sets it.
	Archive *v1.CodeArchive `json:"archive,omitempty"`
}

// HasArchive reports whether a version, which may be nil, is sent to its pods. Unlike files on a disk, it then cannot change.
func (v *CodeVersion) HasArchive() bool { return v != nil && v.Archive != nil }

// CodeSpec describes the code of an Experiment when it was last submitted.
type CodeSpec struct {
	CodeVersion `json:",inline"`

	// Directory is the submitter's working directory.
	Directory string `json:"directory,omitempty"`
	// Files lists the scripts and configuration files that the command names, relative to Directory.
	Files []string `json:"files,omitempty"`
	// EnvironmentDigest is the part of Digest that comes from environment variables.
	EnvironmentDigest string `json:"environmentDigest,omitempty"`
	// SubmittedAfter is the highest index of a trial at that submission. Later trials use the budget even if an edit outdates them.
	SubmittedAfter int32 `json:"submittedAfter,omitempty"`
	// AcceptedThrough is the index up to which trials count as having run this version, whichever they ran.
	AcceptedThrough int32 `json:"acceptedThrough,omitempty"`
}

// GetArchivedCode returns a copy of the version in spec.code if that has an archive, and otherwise nil.
func (e *Experiment) GetArchivedCode() *CodeVersion {
	if code := e.Spec.Code; code != nil && code.HasArchive() {
		return new(code.DeepCopy().CodeVersion)
	}
	return nil
}

// AcceptAllTrials is the AcceptedThrough under which no edit outdates any trial.
const AcceptAllTrials int32 = 1<<31 - 1

// GetCode returns the version of the code that the trial ran, which is empty if none was recorded.
func (t *Trial) GetCode() CodeVersion {
	switch {
	case t.Status.Code != nil:
		return *t.Status.Code
	case t.Spec.Code != nil:
		return *t.Spec.Code
	default:
		return CodeVersion{}
	}
}

// IsOutdated reports whether one of the Experiment's trials ran other code than the current. Such a trial is kept, and not ranked.
func (e *Experiment) IsOutdated(trial *Trial) bool {
	code := e.Spec.Code
	if code == nil || e.Status.CodeDigest == "" || code.AcceptedThrough == AcceptAllTrials {
		return false
	}
	if code.AcceptedThrough > 0 && trial.Spec.Index <= code.AcceptedThrough && code.Digest == e.Status.CodeDigest {
		return false
	}
	return trial.GetCode().Digest != e.Status.CodeDigest
}
