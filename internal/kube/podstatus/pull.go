package podstatus

import "slices"

// IsPullFailure reports whether the reason of a waiting container means that its image is not available.
func IsPullFailure(reason string) bool {
	return slices.Contains([]string{"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}, reason)
}
