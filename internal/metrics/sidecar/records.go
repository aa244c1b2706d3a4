package sidecar

import (
	"bufio"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math/bits"
)

// A TFRecord is a length of 8 bytes, a checksum of the length, the data, and a checksum of the data.
const (
	lengthBytes   = 8
	checksumBytes = 4
	headerBytes   = lengthBytes + checksumBytes
	// maxScalarRecordBytes bounds the records that are decoded. Larger ones hold graphs and images.
	maxScalarRecordBytes = 1 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// maskChecksum returns a CRC-32C as a TFRecord stores it.
func maskChecksum(checksum uint32) uint32 { return bits.RotateLeft32(checksum, -15) + 0xa282ead8 }

// FrameRecord returns data as one record of an event file.
func FrameRecord(data []byte) []byte {
	record := binary.LittleEndian.AppendUint64(nil, uint64(len(data)))
	record = binary.LittleEndian.AppendUint32(record, maskChecksum(crc32.Checksum(record, castagnoli)))
	return binary.LittleEndian.AppendUint32(append(record, data...), maskChecksum(crc32.Checksum(data, castagnoli)))
}

// recordReader reads the TFRecords in the first size bytes of a file. After damage it resumes at the next valid record.
type recordReader struct {
	file         io.ReaderAt
	offset, size int64
	// isComplete is true if the file will not grow, so that a partial record is damage.
	isComplete bool
	// isDamaged is true once any byte has been skipped.
	isDamaged bool
	// buffered reads from offset, unless it is nil.
	buffered *bufio.Reader
}

// readRecord returns the data of the next valid record, which is empty above maxScalarRecordBytes.
// It returns io.EOF if there is none yet.
func (r *recordReader) readRecord() ([]byte, error) {
	for {
		length, err := r.seekHeader()
		if err != nil {
			return nil, err
		}
		available := r.size - r.offset - headerBytes - checksumBytes
		if available >= 0 && length <= uint64(available) {
			data, isValid, err := r.readData(int64(length))
			if err != nil {
				return nil, err
			}
			if isValid {
				r.offset += headerBytes + int64(length) + checksumBytes
				return data, nil
			}
		} else if !r.isComplete {
			return nil, io.EOF
		}
		// The record may have been cut short with valid ones after it, so its length cannot be used to skip it.
		r.offset++
		r.isDamaged, r.buffered = true, nil
	}
}

// seekHeader advances offset to the next header whose checksum is valid, and returns the length in it.
func (r *recordReader) seekHeader() (uint64, error) {
	if r.buffered == nil {
		r.buffered = bufio.NewReader(io.NewSectionReader(r.file, r.offset, max(r.size-r.offset, 0)))
	}
	for {
		header, err := r.buffered.Peek(headerBytes)
		if err != nil {
			return 0, err
		}
		if maskChecksum(crc32.Checksum(header[:lengthBytes], castagnoli)) == binary.LittleEndian.Uint32(header[lengthBytes:]) {
			return binary.LittleEndian.Uint64(header), nil
		}
		_, _ = r.buffered.Discard(1) // Peek has buffered this byte.
		r.offset++
		r.isDamaged = true
	}
}

// readData consumes the record at offset from the buffer, and verifies its data.
func (r *recordReader) readData(length int64) (data []byte, isValid bool, err error) {
	reader := r.buffered
	_, _ = reader.Discard(headerBytes) // seekHeader has buffered the header.
	hash := crc32.New(castagnoli)
	if length > maxScalarRecordBytes {
		_, err = io.CopyN(hash, reader, length)
	} else {
		data = make([]byte, length)
		_, err = io.ReadFull(io.TeeReader(reader, hash), data)
	}
	if err != nil {
		return nil, false, err
	}
	var stored uint32
	err = binary.Read(reader, binary.LittleEndian, &stored)
	return data, err == nil && stored == maskChecksum(hash.Sum32()), err
}
