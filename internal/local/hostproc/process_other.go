//go:build !linux

package hostproc

// CanInspectStdin says whether ReadsFromPipe works on this system.
const CanInspectStdin = false

func setOwnMark(Mark) (restore func()) { return func() {} }

// GetMark returns 0, because only Linux has marks.
func GetMark(int) Mark { return 0 }

// ReadsFromPipe returns false, because only Linux shows another process's standard input.
func ReadsFromPipe(int) bool { return false }
