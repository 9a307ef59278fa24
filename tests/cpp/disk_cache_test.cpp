#include "compiler/cpu/disk_cache.h"

#include <dirent.h>
#include <gtest/gtest.h>
#include <utime.h>

#include <thread>

#include "sandbox.h"

namespace lisse {
namespace {

// The entry that holds "machine code" under "key".
constexpr char kName[] = "a4bdf4e564564cf8bbea0d63a05165e3.kernel";
constexpr char kVersion1[] =
    "LISSEOBJ"
    "\x01\x00\x00\x00\x00\x00\x00\x00"  // version
    "\xf8\x4c\x56\x64\xe5\xf4\xbd\xa4"  // the key's digest
    "\xe3\x65\x51\xa0\x63\x0d\xea\xbb"
    "\x0c\x00\x00\x00\x00\x00\x00\x00"  // the object's size
    "\xea\xd5\x50\x9c\x66\x0a\x73\x08"  // its checksum
    "machine code";
const std::string kFixture(kVersion1, sizeof kVersion1 - 1);

class DiskCache : public ::testing::Test {
 protected:
  std::vector<std::string> files() const {
    std::vector<std::string> names;
    DIR* listing = opendir(folder_.path().c_str());
    while (const dirent* item = readdir(listing)) {
      if (item->d_name[0] != '.') names.emplace_back(item->d_name);
    }
    closedir(listing);
    return names;
  }

  void age_all_files(int hours) const {
    for (const std::string& name : files()) {
      const time_t then = status_of(name).st_mtime - time_t{3600} * hours;
      const utimbuf times = {then, then};
      utime((folder_ / name).c_str(), &times);
    }
  }

  struct stat status_of(const std::string& name) const {
    struct stat status{};
    stat((folder_ / name).c_str(), &status);
    return status;
  }

  sandbox::TemporaryFolder folder_;
  sandbox::ScopedVariable setting_{"LISSE_CACHE_DIR", folder_.path()};
};

TEST_F(DiskCache, ReadsAndWritesVersion1) {
  EXPECT_FALSE(load_cached_object("key"));
  store_cached_object("key", "machine code");
  EXPECT_EQ(files(), std::vector<std::string>{kName});
  EXPECT_EQ(folder_.read(kName), kFixture);
  folder_.write(kName, kFixture);
  EXPECT_EQ(load_cached_object("key"), "machine code");
  EXPECT_FALSE(load_cached_object("other key"));
}

TEST_F(DiskCache, DamageReadsAsMissingAndIsReplaced) {
  for (size_t at = 0; at < kFixture.size(); ++at) {
    std::string flipped = kFixture;
    flipped[at] ^= 2;
    for (const std::string& damaged : {flipped, kFixture.substr(0, at), kFixture + "x"}) {
      folder_.write(kName, damaged);
      ASSERT_FALSE(load_cached_object("key")) << at;
    }
  }
  store_cached_object("key", "machine code");
  EXPECT_EQ(load_cached_object("key"), "machine code");
}

TEST_F(DiskCache, IgnoresWhatIsNotAPrivateFile) {
  folder_.write(kName, kFixture);
  chmod((folder_ / kName).c_str(), 0666);
  EXPECT_FALSE(load_cached_object("key"));
  unlink((folder_ / kName).c_str());
  ASSERT_EQ(mkfifo((folder_ / kName).c_str(), 0600), 0);
  EXPECT_FALSE(load_cached_object("key"));
}

TEST_F(DiskCache, AnUnusableFolderCostsOnlyTime) {
  folder_.write("file", "");
  const sandbox::ScopedVariable under_a_file("LISSE_CACHE_DIR", folder_ / "file/cache");
  store_cached_object("key", "machine code");
  prune_cached_objects(0);
  EXPECT_FALSE(load_cached_object("key"));
}

TEST_F(DiskCache, FallsBackOnXdgThenHome) {
  const sandbox::ScopedVariable unset("LISSE_CACHE_DIR", std::nullopt), home("HOME", folder_ / "home");
  for (const std::string& base : {folder_ / "xdg", std::string("relative")}) {
    const sandbox::ScopedVariable xdg("XDG_CACHE_HOME", base);
    store_cached_object("key", "machine code");
  }
  for (const std::string place : {"xdg/lisse/", "home/.cache/lisse/"}) {
    EXPECT_EQ(status_of(place).st_mode & 0777, 0700U) << place;
    EXPECT_EQ(status_of(place + kName).st_mode & 0777, 0600U) << place;
  }
}

TEST_F(DiskCache, ReadersNeverSeeHalfAnEntry) {
  const std::string first(50'000, 'a'), second(70'000, 'b');
  store_cached_object("key", first);
  const auto write_and_read = [&](const std::string& object) {
    for (int round = 0; round < 50; ++round) {
      store_cached_object("key", object);
      const auto loaded = load_cached_object("key");
      ASSERT_TRUE(loaded == first || loaded == second);
    }
  };
  std::thread other(write_and_read, second);
  write_and_read(first);
  other.join();
  EXPECT_EQ(files().size(), 1U);
}

TEST_F(DiskCache, PrunesTheLeastRecentlyUsed) {
  const std::string keys[] = {"a", "b", "c", "d", "e"};
  for (const std::string& key : keys) {
    store_cached_object(key, "one block");
    age_all_files(2);
  }
  prune_cached_objects(5 * 4096);
  EXPECT_TRUE(load_cached_object("a"));
  prune_cached_objects(4 * 4096);
  std::string kept;
  for (const std::string& key : keys) kept += load_cached_object(key) ? key : "";
  EXPECT_EQ(kept, "ade");
}

TEST_F(DiskCache, PrunesOnlyItsOwnFiles) {
  const std::string stale = kName + std::string(".tmpAAAAAA"), in_use = kName + std::string(".tmpBBBBBB");
  const std::string backup = kName + std::string(".bak");
  for (const std::string& name : {stale, backup, std::string("notes.kernel")}) folder_.write(name, "text");
  age_all_files(2);
  folder_.write(in_use, "text");
  prune_cached_objects(0);
  EXPECT_FALSE(folder_.has(stale));
  EXPECT_TRUE(folder_.has(in_use) && folder_.has(backup) && folder_.has("notes.kernel"));
}

}  // namespace
}  // namespace lisse
