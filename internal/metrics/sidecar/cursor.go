package sidecar

import (
	"hash/crc32"
	"io"
	"io/fs"
)

// checksumWindow is how many bytes at each end of the consumed part of a file identify that part.
const checksumWindow = 16 << 10

// cursor is a read position in a file that its writer may append to, truncate or replace.
type cursor struct {
	offset int64
	// checksum identifies the bytes before offset.
	checksum uint32
	// inherited describes the file as it was before the trial started. It is nil once the trial's own bytes have been read.
	inherited *fileVersion
	// wasShorter is true if the previous poll found the file shorter than offset.
	wasShorter bool
}

// advance records that the bytes before offset have been consumed.
func (c *cursor) advance(file io.ReaderAt, offset int64) {
	if offset != c.offset {
		*c = cursor{offset: offset, checksum: computeChecksum(file, offset)}
	}
}

// isUntouched reports whether an inherited file has not been written since the trial started.
func (c *cursor) isUntouched(info fs.FileInfo) bool {
	return c.inherited != nil && *c.inherited == getVersion(info)
}

// rewindIfRewritten moves the cursor to the start of a file that no longer begins with the consumed bytes.
// isLast is true for the poll after the trial has ended.
func (c *cursor) rewindIfRewritten(file io.ReaderAt, info fs.FileInfo, isLast bool) {
	if info.Size() < c.offset {
		// A writer that saves its whole history each time truncates the file only briefly, so one such poll proves nothing.
		if c.wasShorter || isLast {
			*c = cursor{}
		} else {
			c.wasShorter = true
		}
		return
	}
	c.wasShorter = false
	hasOtherContent := computeChecksum(file, c.offset) != c.checksum
	// Two trials can write the same bytes, as when both reach an accuracy of 1.
	isTouched := c.inherited != nil && !c.isUntouched(info)
	isRewrittenIdentically := isLast && isTouched && info.Size() == c.offset
	if hasOtherContent || isRewrittenIdentically {
		*c = cursor{}
	}
}

// computeChecksum covers the first and the last checksumWindow bytes before end. A read error gives a checksum that does not match.
func computeChecksum(file io.ReaderAt, end int64) uint32 {
	hash := crc32.NewIEEE()
	length := min(end, checksumWindow)
	_, _ = io.Copy(hash, io.MultiReader(io.NewSectionReader(file, 0, length), io.NewSectionReader(file, end-length, length)))
	return hash.Sum32()
}
