// SPDX-License-Identifier: BSD-2-Clause
// Prints the PCI path and the GUID of each NIC, by the C++ library's means.
#include <cstdio>
#include <filesystem>
#include <fstream>

int main()
{
	for (const auto &nic : std::filesystem::directory_iterator("/sys/class/infiniband")) {
		std::string guid;

		std::ifstream(nic.path() / "node_guid") >> guid;
		std::printf("%s %s\n", std::filesystem::canonical(nic.path() / "device").c_str(),
			    guid.c_str());
	}
}
