// Reads a capture with libpcap alone or with libtins, and prints the packets and the nanoseconds.
#include <pcap.h>
#include <tins/tins.h>

#include <chrono>
#include <iostream>
#include <string>

static long with_libpcap(const char *path)
{
    char error[PCAP_ERRBUF_SIZE];
    pcap_t *capture = pcap_open_offline(path, error);
    pcap_pkthdr *header;
    const u_char *data;
    long packets = 0;
    while (capture && pcap_next_ex(capture, &header, &data) == 1)
        packets++;
    return packets;
}

static long with_libtins(const char *path)
{
    long packets = 0;
    Tins::FileSniffer(path).sniff_loop([&](Tins::PDU &packet) {
        packets += packet.find_pdu<Tins::TCP>() != nullptr;
        return true;
    });
    return packets;
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    auto began = std::chrono::steady_clock::now();
    long packets = (arguments[1] == std::string("libpcap") ? with_libpcap : with_libtins)(arguments[2]);
    std::cout << packets << ' ' << std::chrono::nanoseconds(std::chrono::steady_clock::now() - began).count() << '\n';
}
