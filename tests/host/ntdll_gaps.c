// The calls that zig makes and wine 8 lacks, in terms of those that it has. wine.py puts this between the two.
typedef long Status;
typedef void* Pointer;

__declspec(dllimport) Status NtOpenFile(Pointer, unsigned long, Pointer, Pointer, unsigned long, unsigned long);
__declspec(dllimport) Status NtQueryInformationFile(Pointer, Pointer, Pointer, unsigned long, int);
__declspec(dllimport) Status NtSetInformationFile(Pointer, Pointer, Pointer, unsigned long, int);
__declspec(dllimport) Status NtClose(Pointer);

enum { kBasic = 4, kRename = 10, kDisposition = 13, kDispositionEx = 64, kRenameEx = 65 };
enum { kReadAttributesAndSynchronize = 0x100080, kShareAll = 7, kSynchronous = 0x20, kBasicBytes = 40 };

// So zig's cache has no locks here. Only one build runs at a time.
Status own_NtLockFile(void) { return 0; }
Status own_NtUnlockFile(void) { return 0; }

// The newer classes have flags where the older have one truth value, which is their lowest bit.
Status own_NtSetInformationFile(Pointer file, Pointer status, int* information, unsigned long bytes, int kind) {
  if (kind == kDispositionEx || kind == kRenameEx) {
    *information &= 1;
    kind = kind == kRenameEx ? kRename : kDisposition;
  }
  return NtSetInformationFile(file, status, information, bytes, kind);
}

// Wine ignores the folder that the name is relative to.
Status own_NtQueryAttributesFile(Pointer name, Pointer information) {
  Pointer file, status[2];
  Status result = NtOpenFile(&file, kReadAttributesAndSynchronize, name, status, kShareAll, kSynchronous);
  if (result) return result;
  result = NtQueryInformationFile(file, status, information, kBasicBytes, kBasic);
  NtClose(file);
  return result;
}

int DllMainCRTStartup(void) { return 1; }
