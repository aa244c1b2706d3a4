package controlplane

import (
	batchv1 "k8s.io/api/batch/v1"
	batchinformers "k8s.io/client-go/informers/batch/v1"
	batchlisters "k8s.io/client-go/listers/batch/v1"
)

// deadlineInformer shows the Job controller each Job with the activeDeadlineSeconds that getDeadline returns.
//
// That controller reads the wall clock and cannot be given another. After the machine has slept, it would
// delete a Job's pods before any patch of the deadline could arrive. It writes only the status, so the change is never stored.
type deadlineInformer struct {
	batchinformers.JobInformer
	getDeadline func(*batchv1.Job) *int64
}

type deadlineLister struct {
	batchlisters.JobLister
	getDeadline func(*batchv1.Job) *int64
}

type deadlineNamespaceLister struct {
	batchlisters.JobNamespaceLister
	getDeadline func(*batchv1.Job) *int64
}

func (i deadlineInformer) Lister() batchlisters.JobLister {
	return deadlineLister{i.JobInformer.Lister(), i.getDeadline}
}

func (l deadlineLister) Jobs(namespace string) batchlisters.JobNamespaceLister {
	return deadlineNamespaceLister{l.JobLister.Jobs(namespace), l.getDeadline}
}

func (l deadlineNamespaceLister) Get(name string) (*batchv1.Job, error) {
	job, err := l.JobNamespaceLister.Get(name)
	if err != nil || job.Spec.ActiveDeadlineSeconds == nil || job.Status.StartTime == nil {
		return job, err
	}
	adjusted := *job
	adjusted.Spec.ActiveDeadlineSeconds = l.getDeadline(job)
	return &adjusted, nil
}
