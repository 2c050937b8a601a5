package dev

import (
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A janitor is a job object, whose processes Windows ends when this one does.
// After a kill of virga the temporary folder stays.
type janitor struct{ job windows.Handle }

func startJanitor(string) (*janitor, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		_ = windows.CloseHandle(job)
		return nil, err
	}
	return &janitor{job}, nil
}

// adopt tracks a child, and the processes that it starts from now on.
func (j *janitor) adopt(pid int) (release func()) {
	// Errors are ignored, since a graceful shutdown does not need the janitor.
	if child, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid)); err == nil {
		_ = windows.AssignProcessToJobObject(j.job, child)
		_ = windows.CloseHandle(child)
	}
	return func() {}
}

func (j *janitor) close() { _ = windows.CloseHandle(j.job) }

// childAttributes gives a child a process group of its own, so that Ctrl-C
// reaches only virga, which then stops things in order.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// interrupt sends Ctrl-Break, which a Go program sees as [os.Interrupt].
func interrupt(p *os.Process) error {
	return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(p.Pid))
}
