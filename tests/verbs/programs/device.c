/* Drives two devices of one host against each other, and prints what comes back: device CASE */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

#define SIZE (1 << 20)
#define ALL (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define CASE(name) if (!strcmp(wanted, name))

static struct side {
	struct ibv_context *context; struct ibv_pd *pd; struct ibv_cq *cq; struct ibv_qp *qp;
	struct ibv_srq *srq; struct ibv_mr *mr; struct ibv_comp_channel *channel;
	union ibv_gid gid; unsigned char *data; enum ibv_mtu mtu;
} a, b;
static int timeout = 8, retries = 7, rnr_retries = 0, traffic_class, cq_size = 255, shares, reads_taken = 4;
static enum ibv_qp_type type = IBV_QPT_RC;

static double now_us(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void make(struct side *s, int number)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	while (ibv_get_device_name(*list)[3] != '0' + number) list++;
	s->context = ibv_open_device(*list);
	fcntl(s->context->async_fd, F_SETFL, O_NONBLOCK);
	s->pd = ibv_alloc_pd(s->context);
	s->channel = ibv_create_comp_channel(s->context);
	s->cq = ibv_create_cq(s->context, cq_size, NULL, s->channel, 0);
	s->data = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	s->mr = ibv_reg_mr(s->pd, s->data, SIZE, ALL);
	if (shares) s->srq = ibv_create_srq(s->pd, &(struct ibv_srq_init_attr){.attr = {15, 1, 0}});
	s->qp = ibv_create_qp(s->pd, &(struct ibv_qp_init_attr){
		.send_cq = s->cq, .recv_cq = s->cq, .srq = s->srq, .cap = {63, 63, 2, 2, 64}, .qp_type = type});
	s->mtu = s->mtu ?: IBV_MTU_1024;
	ibv_query_gid(s->context, 1, 1, &s->gid);
}

static struct ibv_ah_attr address(struct side *to)
{
	return (struct ibv_ah_attr){.grh = {to->gid, 0, 1, 64, traffic_class}, .is_global = 1, .port_num = 1};
}

static int move(struct side *s, struct side *to, enum ibv_qp_state state, int without)
{
	/* The first PSN is close to where 24 bits wrap. */
	struct ibv_qp_attr wanted = {
		.qp_state = state, .port_num = 1, .qp_access_flags = ALL, .qkey = 7, .path_mtu = s->mtu,
		.dest_qp_num = to->qp->qp_num, .rq_psn = 0xfffff0, .sq_psn = 0xfffff0, .ah_attr = address(to),
		.max_dest_rd_atomic = reads_taken, .max_rd_atomic = 4, .min_rnr_timer = 7, .timeout = timeout,
		.retry_cnt = retries, .rnr_retry = rnr_retries};
	int rc = type == IBV_QPT_RC, mask = IBV_QP_STATE;
	if (state == IBV_QPS_INIT) mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (rc ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY);
	if (state == IBV_QPS_RTR && rc)
		mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	if (state == IBV_QPS_RTS)
		mask |= IBV_QP_SQ_PSN | rc * (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
	return ibv_modify_qp(s->qp, &wanted, mask & ~without);
}

static void join(void)
{
	for (int state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		if (move(&a, &b, state, 0) || move(&b, &a, state, 0)) exit(2);
}

static void set_up(void) { make(&a, 0); make(&b, 1); join(); }

static struct ibv_sge sge;
static struct ibv_send_wr request(enum ibv_wr_opcode opcode, int at, int length)
{
	sge = (struct ibv_sge){(uintptr_t)a.data + at, length, a.mr->lkey};
	struct ibv_send_wr wr = {.sg_list = &sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED, .imm_data = 42};
	if (opcode >= IBV_WR_ATOMIC_CMP_AND_SWP) wr.wr.atomic = (typeof(wr.wr.atomic)){(uintptr_t)b.data + at, 1, 9, b.mr->rkey};
	else wr.wr.rdma = (typeof(wr.wr.rdma)){(uintptr_t)b.data + at, b.mr->rkey};
	return wr;
}

static int post(struct ibv_send_wr wr) { struct ibv_send_wr *bad; return ibv_post_send(a.qp, &wr, &bad); }

static void receive(int at, int length)
{
	struct ibv_sge into = {(uintptr_t)b.data + at, length, b.mr->lkey};
	struct ibv_recv_wr wr = {.sg_list = &into, .num_sge = 1}, *bad;
	b.srq ? ibv_post_srq_recv(b.srq, &wr, &bad) : ibv_post_recv(b.qp, &wr, &bad);
}

static struct ibv_wc next(struct side *s)
{
	struct ibv_wc wc;
	while (!ibv_poll_cq(s->cq, 1, &wc)) {}
	return wc;
}

static void show(struct side *s) { printf("%s\n", ibv_wc_status_str(next(s).status)); }

static void show_events(struct side *s)
{
	struct ibv_async_event event;
	usleep(100);
	for (; !ibv_get_async_event(s->context, &event); ibv_ack_async_event(&event))
		printf("%s\n", ibv_event_type_str(event.event_type));
}

static void map_again(void *page)
{
	munmap(page, 4096);
	mmap(page, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

/* Moves random spans by each verb in turn, several at once, and counts what arrives wrong. */
static void mixed(void)
{
	int wrong = 0;
	uint64_t *counter = (void *)b.data, *fetched = (void *)a.data;
	for (uint64_t round = 0; round < 25; round++) {
		static const enum ibv_wr_opcode verbs[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE_WITH_IMM};
		int lengths[5];
		for (int i = 0; i < 5; i++) {
			int at = 8 + i * 200000, length = lengths[i] = rand() % (round % 3 ? 5000 : 200000);
			for (int k = 0; k < length; k++) (verbs[i] == IBV_WR_RDMA_READ ? b : a).data[at + k] = rand();
			if (i == 2 || i == 4) receive(at, length);
			post(request(verbs[i], at, length));
			if (i == 2) post(request(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8));
		}
		for (int i = 0; i < 6; i++) wrong += next(&a).status != 0;
		struct ibv_wc sent = next(&b), written = next(&b);
		wrong += (int)sent.byte_len != lengths[2] || written.imm_data != 42 || *fetched != round || *counter != round + 1;
		for (int i = 0; i < 5; i++) wrong += !!memcmp(a.data + 8 + i * 200000, b.data + 8 + i * 200000, lengths[i]);
	}
	printf("%d wrong\n", wrong);
}

static void *new_pages(void *at, int flags) { return mmap(at, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0); }
static void write_once(void) { post(request(IBV_WR_RDMA_WRITE, 0, 8)); show(&a); }

/* Returns once part of a message has moved. */
static void start_long(const char *verb)
{
	set_up(); receive(0, SIZE);
	post(request(*verb == 'w' ? IBV_WR_RDMA_WRITE : *verb == 'r' ? IBV_WR_RDMA_READ : IBV_WR_SEND, 0, SIZE));
	usleep(20);
}

int main(int argc, char **argv)
{
	const char *wanted = argv[1];
	struct ibv_send_wr wr;
	CASE("mixed") { set_up(); mixed(); }
	CASE("states") {
		make(&a, 0); make(&b, 1);
		printf("%s\n", strerror(move(&a, &b, IBV_QPS_RTS, 0)));
		printf("%s\n", strerror(move(&a, &b, IBV_QPS_INIT, IBV_QP_PORT)));
		printf("%s\n", strerror(post(request(IBV_WR_SEND, 0, 1))));
		printf("%s\n", strerror(ibv_dealloc_pd(a.pd)));
		printf("%s\n", strerror(ibv_destroy_cq(a.cq)));
		join(); post(request(IBV_WR_RDMA_WRITE, 0, 1)); show(&a);
	}
	CASE("registration") {
		set_up();
		printf("%s\n", ibv_reg_mr(a.pd, a.data, 8, IBV_ACCESS_REMOTE_WRITE) ? "made" : strerror(errno));
		printf("%s\n", ibv_reg_mr(a.pd, (void *)"constant", 8, ALL) ? "made" : strerror(errno));
		munmap(a.data + 4096, 4096);
		printf("%s\n", ibv_reg_mr(a.pd, a.data, 3 * 4096, 0) ? "made" : strerror(errno));
	}
	CASE("rkey") {
		set_up(); receive(0, 8);
		wr = request(IBV_WR_RDMA_WRITE, 0, 8); wr.wr.rdma.rkey++; post(wr);
		post(request(IBV_WR_RDMA_WRITE, 0, 8));
		show(&a); show(&a); show(&b); show_events(&b);
		post(request(IBV_WR_SEND, 0, 8)); show(&a); receive(0, 8); show(&b);
	}
	CASE("bounds") { set_up(); wr = request(IBV_WR_RDMA_READ, 0, 8); wr.wr.rdma.remote_addr += SIZE - 7; post(wr); show(&a); }
	CASE("lkey") { set_up(); post(request(IBV_WR_RDMA_WRITE, 0, 8)); wr = request(IBV_WR_RDMA_WRITE, 0, 8); sge.lkey++; post(wr); show(&a); show(&a); }
	CASE("length") { set_up(); receive(0, 8); post(request(IBV_WR_SEND, 0, 9)); show(&a); show(&b); }
	CASE("mtu") { b.mtu = IBV_MTU_512; set_up(); post(request(IBV_WR_RDMA_WRITE, 0, 4096)); show(&a); }
	CASE("large_mtu") { a.mtu = b.mtu = IBV_MTU_4096; set_up(); post(request(IBV_WR_RDMA_WRITE, 0, 4096)); show(&a); }
	CASE("no_reads") { reads_taken = 0; set_up(); post(request(IBV_WR_RDMA_READ, 0, 8)); show(&a); }
	CASE("swap") {
		set_up(); *b.data = 1;
		for (int i = 0; i < 2; i++) { post(request(IBV_WR_ATOMIC_CMP_AND_SWP, 0, 8)); next(&a); printf("%d %d\n", *a.data, *b.data); }
	}
	CASE("rnr") {
		rnr_retries = 2; set_up();
		double start = now_us();
		post(request(IBV_WR_SEND, 0, 8)); show(&a); printf("%.0f0 us\n", (now_us() - start) / 10);
	}
	CASE("late_receive") { rnr_retries = 7; set_up(); post(request(IBV_WR_SEND, 0, 8)); usleep(5000); receive(0, 8); show(&a); }
	CASE("busy_rnr") { /* The NAK comes while later messages wait for the NIC's message rate. */
		rnr_retries = 7; timeout = 20; set_up();
		double start = now_us();
		for (int i = 0; i < 60; i++) post(request(IBV_WR_SEND, 0, 8));
		usleep(50); receive(0, 8); next(&a); printf("%.0f\n", now_us() - start);
	}
	CASE("overflow") { cq_size = 3; set_up(); for (int i = 0; i < 4; i++) post(request(IBV_WR_RDMA_WRITE, 0, 8)); show_events(&a); }
	CASE("unsignalled") {
		int posted = 0;
		set_up(); wr = request(IBV_WR_RDMA_WRITE, 0, 8); wr.send_flags = 0;
		while (posted < 100 && !post(wr)) posted++, usleep(10);
		printf("%d\n", posted);
	}
	CASE("srq") {
		shares = 1; set_up(); receive(0, 8); receive(0, 8);
		ibv_modify_srq(b.srq, &(struct ibv_srq_attr){.srq_limit = 2}, IBV_SRQ_LIMIT);
		post(request(IBV_WR_SEND, 0, 8)); show(&b); move(&b, &a, IBV_QPS_ERR, 0); show_events(&b);
	}
	CASE("solicited") {
		struct ibv_cq *cq; void *unused;
		set_up(); receive(0, 8); receive(0, 8); ibv_req_notify_cq(b.cq, 1); fcntl(b.channel->fd, F_SETFL, O_NONBLOCK);
		for (int i = 0; i < 2; i++) {
			wr = request(IBV_WR_SEND, 0, 8); wr.send_flags |= i * IBV_SEND_SOLICITED; post(wr); next(&a);
			printf("%d\n", ibv_get_cq_event(b.channel, &cq, &unused));
		}
	}
	CASE("datagrams") {
		type = IBV_QPT_UD; set_up(); receive(0, 200);
		struct ibv_ah_attr to = address(&b);
		for (int qkey = 6; qkey <= 8; qkey++) { /* a wrong key, the right one, and then too long */
			wr = request(IBV_WR_SEND, 0, qkey < 8 ? 10 * qkey : 5000);
			wr.wr.ud = (typeof(wr.wr.ud)){ibv_create_ah(a.pd, &to), b.qp->qp_num, qkey};
			post(wr); show(&a);
		}
		printf("%u\n", next(&b).byte_len);
	}
	CASE("class") { traffic_class = 10 << 2; set_up(); memcpy(a.data, "our bytes", 9); post(request(IBV_WR_RDMA_WRITE, 0, 9)); show(&a); printf("%u\n", b.mr->rkey); }
	CASE("unmapped") { set_up(); munmap(b.data, SIZE); write_once(); }
	CASE("remapped") { set_up(); map_again(b.data); write_once(); }
	CASE("remapped_elsewhere") { set_up(); map_again(b.data + 4096); post(request(IBV_WR_RDMA_WRITE, 4088, 8)); show(&a); }
	CASE("registered_again") {
		set_up(); map_again(b.data); b.mr = ibv_reg_mr(b.pd, b.data, SIZE, ALL);
		write_once();
	}
	CASE("freed") { /* malloc gives a block this large a mapping of its own, and the next one the same place. */
		set_up(); b.data = malloc(64 * SIZE); b.mr = ibv_reg_mr(b.pd, b.data, SIZE, ALL);
		free(b.data); b.data = malloc(64 * SIZE);
		write_once();
	}
	CASE("moved_onto") { set_up(); mremap(new_pages(NULL, 0), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, b.data); write_once(); }
	CASE("moved_away") { set_up(); mremap(b.data, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, new_pages(NULL, 0)); new_pages(b.data, 0); write_once(); }
	CASE("shortened") { set_up(); mremap(b.data, SIZE, 4096, 0); write_once(); }
	CASE("shortened_within_a_page") { set_up(); mremap(b.data, SIZE, 1, 0); write_once(); }
	CASE("discarded_by_one_byte") { set_up(); madvise(b.data, 1, MADV_DONTNEED); post(request(IBV_WR_RDMA_WRITE, 8, 8)); show(&a); }
	CASE("deregistered_midway") { start_long(argv[2]); ibv_dereg_mr(*argv[3] == 'a' ? a.mr : b.mr); show(&a); }
	CASE("replaced_midway") { start_long(argv[2]); new_pages(*argv[3] == 'a' ? a.data : b.data, MAP_FIXED); show(&a); }
	CASE("another_deregistered_midway") {
		start_long("send"); ibv_dereg_mr(ibv_reg_mr(a.pd, a.data, 8, ALL)); ibv_dereg_mr(ibv_reg_mr(b.pd, b.data, 8, ALL)); show(&a);
	}
	CASE("extremes") { /* the highest addresses, values and ids, and messages of no bytes */
		set_up();
		uint64_t top = -2ULL * SIZE, *theirs = (void *)b.data;
		*theirs = -2; b.mr = ibv_reg_mr_iova(b.pd, b.data, SIZE, top, ALL);
		wr = request(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8); wr.wr_id = -1;
		wr.wr.atomic = (typeof(wr.wr.atomic)){top, (1ULL << 63) + 3, 0, b.mr->rkey}; post(wr);
		uint64_t id = next(&a).wr_id;
		printf("%lx %lx %lx\n", id, *(uint64_t *)a.data, *theirs);
		wr = request(IBV_WR_RDMA_READ, 0, SIZE); wr.wr.rdma.remote_addr = top; b.data[SIZE - 1] = 7; post(wr);
		next(&a); printf("%d\n", memcmp(a.data, b.data, SIZE));
		receive(0, 0); receive(0, 0);
		for (int opcode = IBV_WR_RDMA_WRITE; opcode <= IBV_WR_RDMA_READ; opcode++)
			if (opcode != IBV_WR_SEND) post(request(opcode, 0, 0)), show(&a);
		wr = request(IBV_WR_RDMA_WRITE, 0, SIZE); wr.wr.rdma.remote_addr = -8; post(wr); show(&a);
	}
	CASE("mapped_over") { set_up(); new_pages(b.data, MAP_FIXED); write_once(); }
	CASE("discarded") { set_up(); madvise(b.data, SIZE, MADV_DONTNEED); write_once(); }
	CASE("detached") {
		int id = shmget(IPC_PRIVATE, SIZE, 0600);
		set_up(); b.data = shmat(id, NULL, 0); shmctl(id, IPC_RMID, NULL); b.mr = ibv_reg_mr(b.pd, b.data, SIZE, ALL);
		shmdt(b.data); new_pages(b.data, 0); write_once();
	}
	CASE("reallocated") {
		set_up(); b.data = malloc(64 * SIZE); b.mr = ibv_reg_mr(b.pd, b.data, SIZE, ALL);
		void *volatile moved = realloc(b.data, 256 * SIZE); new_pages(b.data - 16, 0); write_once();
	}
	CASE("trimmed") { /* The block lies at the heap's end. */
		set_up(); mallopt(M_MMAP_MAX, 0);
		char *volatile block = malloc(4 * SIZE);
		b.data = block + 2 * SIZE; b.mr = ibv_reg_mr(b.pd, b.data, SIZE, ALL);
		free(block); block = malloc(4 * SIZE); write_once();
	}
	CASE("bounded_polls") { /* After many waits of one loop, the same loop counts 500 empty polls. */
		set_up();
		struct ibv_wc wc;
		double start = 0;
		for (int round = 0; round <= 20; round++) {
			if (round < 20) post(request(IBV_WR_RDMA_WRITE, 0, 8));
			else start = now_us(), ibv_req_notify_cq(a.cq, 0);
			for (int left = 500; left && !ibv_poll_cq(a.cq, 1, &wc); left -= round == 20) {}
		}
		printf("%.0f us\n", now_us() - start);
	}
	CASE("outage") { /* writes for 3 ms, and gives the time from the last success to any failure */
		set_up();
		double start = now_us(), last = start;
		struct ibv_wc wc = {0};
		while (!wc.status && now_us() < start + 3000) {
			last = now_us();
			post(request(IBV_WR_RDMA_WRITE, 0, 100000));
			wc = next(&a);
		}
		printf("%s\n%.0f\n", ibv_wc_status_str(wc.status), now_us() - last);
		show_events(&a);
	}
	return 0;
}
