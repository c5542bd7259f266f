package record

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// traceFile is a timeline on disk, which is whole JSON after every append. The contexts of one
// process, and processes that run at the same time, add to it; a later run replaces it.
type traceFile struct {
	mutex sync.Mutex
	file  *os.File
	// origin is the time zero of its events.
	origin time.Time
}

const (
	heading = `{"traceEvents":[{"name":"origin","ph":"M","pid":0,"args":{"unix_ns":%d}}`
	ending  = "\n]}\n"
	// Every process that uses the file shares a lock on one byte, and takes another to write.
	usersByte, writerByte = 0, 1
)

// traceFiles stay open until the process ends, which is how others know that its run goes on.
var traceFiles struct {
	sync.Mutex
	open []*traceFile
}

func openTrace(path string) (*traceFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	traceFiles.Lock()
	defer traceFiles.Unlock()
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file")
	}
	for _, known := range traceFiles.open {
		if other, _ := known.file.Stat(); err == nil && os.SameFile(info, other) {
			return known, file.Close()
		}
	}
	t := &traceFile{file: file}
	if err == nil {
		err = t.join()
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	traceFiles.open = append(traceFiles.open, t)
	return t, nil
}

// lock reports false only if another process is in the way. A file system without locks leaves
// each process to think that it is alone.
func (t *traceFile) lock(command int, kind int16, offset int64) bool {
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.FcntlFlock(t.file.Fd(), command, &unix.Flock_t{Type: kind, Start: offset, Len: 1})
	}
	return !errors.Is(err, unix.EAGAIN)
}

// join starts the file afresh, unless another process is using it.
func (t *traceFile) join() error {
	t.lock(unix.F_OFD_SETLKW, unix.F_WRLCK, writerByte)
	defer t.lock(unix.F_OFD_SETLK, unix.F_UNLCK, writerByte)
	defer t.lock(unix.F_OFD_SETLK, unix.F_RDLCK, usersByte)
	if !t.lock(unix.F_OFD_SETLK, unix.F_WRLCK, usersByte) {
		var nanoseconds int64
		_, err := fmt.Fscanf(io.NewSectionReader(t.file, 0, 128), heading, &nanoseconds)
		t.origin = time.Unix(0, nanoseconds)
		return err
	}
	t.origin = time.Now()
	if err := t.file.Truncate(0); err != nil {
		return err
	}
	_, err := t.file.WriteAt(fmt.Appendf(nil, heading+ending, t.origin.UnixNano()), 0)
	return err
}

// append adds events, each of which starts with a comma.
func (t *traceFile) append(events []byte) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.lock(unix.F_OFD_SETLKW, unix.F_WRLCK, writerByte)
	defer t.lock(unix.F_OFD_SETLK, unix.F_UNLCK, writerByte)
	size, err := t.file.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = t.file.WriteAt(fmt.Appendf(nil, "%s%s", events, ending), size-int64(len(ending)))
	}
	return err
}
